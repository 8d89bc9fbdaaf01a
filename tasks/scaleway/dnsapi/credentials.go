package dnsapi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/scaleway/scaleway-sdk-go/scw"
	"github.com/scaleway/scaleway-sdk-go/validation"
	"go.yaml.in/yaml/v3"
)

// Credentials are what package scaleway exports under the same name.
type Credentials struct {
	AccessKey, SecretKey, APIURL string
	Insecure                     bool
}

// LoadCredentials reads the SCW_* variables, over the active profile. Its errors never quote a key.
func LoadCredentials() (Credentials, error) {
	path, file, err := loadProfile()
	if err != nil {
		return Credentials{}, err
	}
	env := scw.LoadEnvProfile()
	profile := scw.MergeProfiles(file, env)
	if profile.AccessKey == nil && profile.SecretKey == nil {
		return Credentials{}, fmt.Errorf(
			"no Scaleway credentials: set SCW_ACCESS_KEY and SCW_SECRET_KEY, or access_key and secret_key in %s", path)
	}
	var errs []error
	read := func(key string, value, fromEnv *string, valid func(string) bool, shape string) string {
		variable := "SCW_" + strings.ToUpper(key)
		place := variable
		if fromEnv == nil {
			place = key + " in " + path
		}
		switch {
		case value == nil:
			errs = append(errs, fmt.Errorf("half of the Scaleway credentials is missing: set %s, or %s",
				variable, place))
		case *value == "":
			errs = append(errs, fmt.Errorf("%s is empty: set it to %s, or unset it", place, shape))
		case strings.TrimSpace(*value) != *value:
			errs = append(errs, fmt.Errorf("%s starts or ends with a space or a line break: remove that", place))
		case !valid(*value):
			errs = append(errs, fmt.Errorf("%s is malformed: set it to %s", place, shape))
		default:
			return *value
		}
		return ""
	}
	credentials := Credentials{
		AccessKey: read("access_key", profile.AccessKey, env.AccessKey, validation.IsAccessKey,
			"an access key (SCW and 17 capitals or digits)"),
		SecretKey: read("secret_key", profile.SecretKey, env.SecretKey, validation.IsSecretKey,
			"a secret key (a UUID)"),
		APIURL: read("api_url", cmp.Or(profile.APIURL, new("https://api.scaleway.com")), env.APIURL, isAPIURL,
			"an http or https URL"),
		Insecure: profile.Insecure != nil && *profile.Insecure,
	}
	return credentials, errors.Join(errs...)
}

func isAPIURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != ""
}

var yamlLine = regexp.MustCompile(`line \d+`)

// loadProfile reads the file itself, because the SDK's reader prints to standard output about the file's mode.
func loadProfile() (path string, _ *scw.Profile, _ error) {
	path = scw.GetConfigPath()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && os.Getenv(scw.ScwConfigPathEnv) == "" {
		other := strings.TrimSuffix(path, ".yaml") + ".yml"
		if data, err = os.ReadFile(other); err == nil {
			path = other
		}
	}
	if errors.Is(err, fs.ErrNotExist) || path == "." { // the SDK's answer when there is no home folder
		return path, &scw.Profile{}, nil
	}
	if err != nil {
		return "", nil, fmt.Errorf("reading Scaleway's configuration: %w", err)
	}
	var config scw.Config
	if err := yaml.Unmarshal(data, &config); err != nil {
		// The parser's message can quote a key.
		return "", nil, fmt.Errorf("%s is not a Scaleway configuration file: correct %s", path,
			cmp.Or(yamlLine.FindString(err.Error()), "its YAML"))
	}
	for name, profile := range config.Profiles {
		config.Profiles[name] = cmp.Or(profile, &scw.Profile{})
	}
	profile, err := config.GetActiveProfile()
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w: correct SCW_PROFILE or active_profile", path, err)
	}
	return path, profile, nil
}
