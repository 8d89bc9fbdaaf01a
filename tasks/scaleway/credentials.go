package scaleway

import "github.com/clusterctl/clusterctl/tasks/scaleway/dnsapi"

// Credentials say where Scaleway's API is, and who calls it.
type Credentials struct {
	AccessKey, SecretKey string
	// APIURL is the API's address, without a path.
	APIURL string
	// Insecure skips the check of the server's certificate.
	Insecure bool
}

// LoadCredentials reads credentials as Scaleway's own tools do: the SCW_* variables, over the active profile of the
// configuration file. Its errors never quote a key.
func LoadCredentials() (Credentials, error) {
	credentials, err := dnsapi.LoadCredentials()
	return Credentials(credentials), err
}
