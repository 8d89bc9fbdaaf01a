// Package helmconfig finds the files that Helm keeps for its user, and reads the list of repositories.
package helmconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"helm.sh/helm/v4/pkg/helmpath"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Repository is what "helm repo add" has stored.
type Repository struct {
	Name                  string `yaml:"name"`
	URL                   string `yaml:"url"`
	Username              string `yaml:"username"`
	Password              string `yaml:"password"`
	CertFile              string `yaml:"certFile"`
	KeyFile               string `yaml:"keyFile"`
	CAFile                string `yaml:"caFile"`
	InsecureSkipTLSVerify bool   `yaml:"insecure_skip_tls_verify"`
}

// Repositories reads repositories.yaml. It need not exist.
func Repositories() ([]Repository, error) {
	path := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Helm's repositories: %w", err)
	}
	documents, err := yamlfile.Parse(path, data)
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	var file struct{ Repositories []Repository }
	if documents[0].Decode(&file) != nil { // its error would quote the file, which holds passwords
		return nil, fmt.Errorf("%s is not a list of Helm repositories: correct it or move it away", path)
	}
	return file.Repositories, nil
}

// CachedIndex is the path of the copy of the repository's index that "helm repo update" keeps.
func (r Repository) CachedIndex() string {
	return filepath.Join(cmp.Or(os.Getenv("HELM_REPOSITORY_CACHE"), helmpath.CachePath("repository")),
		helmpath.CacheIndexFile(r.Name))
}

// RegistryConfig is the path of the file that "helm registry login" writes.
func RegistryConfig() string {
	return cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json"))
}
