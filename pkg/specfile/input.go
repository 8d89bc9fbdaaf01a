package specfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/decrypt"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Input is all that a spec is loaded from.
type Input struct {
	File
	// Vars and VarFiles are those given to the run.
	Vars     map[string]string
	VarFiles VarFiles
	// Member and Shared are nil outside a fleet.
	Member *v1.Member
	Shared *Shared
	// WithOthers leaves it to the fleet to refuse a variable or an addon that none of its members knows.
	WithOthers bool
}

// VarFiles are files of variables. All those in a secret one are sensitive.
type VarFiles struct{ Plain, Secret []File }

// InOrder returns them as the loader takes them, the one that wins last.
func (v VarFiles) InOrder() (files []v1.VarFile) {
	for i, file := range slices.Concat(v.Plain, v.Secret) {
		files = append(files, v1.VarFile{Name: file.Name, Data: file.Data, Sensitive: i >= len(v.Plain)})
	}
	return files
}

// Shared is what builds have in common: a lock file, and all that is fetched, decrypted or loaded. It serves one
// build or, in a fleet, those of all members.
type Shared struct {
	LockFile    string
	Sops        decrypt.Program
	Charts      sources.Cache
	Kubeconfigs kubeapi.Kubeconfigs
	Parsed      *sources.Cache // nil outside a fleet

	fetchers parallel.Memo[bool, *fetch.Fetcher] // by Options.PreferCache
}

// LockFile is the path of the file's lock file.
func (f File) LockFile() string { return fetch.LockPath(cmp.Or(f.Path, "cluster.yaml")) }

// CheckLockable refuses to give a lock file to what is in no file.
func (f File) CheckLockable() error {
	if f.Path == "" {
		return fmt.Errorf("a lock file is named after its spec, and %s is no file: save the spec first", f.Name)
	}
	return nil
}

// Fetcher reads the lock file when first asked. The listeners in the options are those of that first call.
func (s *Shared) Fetcher(options fetch.Options) (*fetch.Fetcher, error) {
	return s.fetchers.Get(options.PreferCache, func() (_ *fetch.Fetcher, err error) {
		options.Lock, err = fetch.ReadLock(s.LockFile)
		options.CacheDir = fetch.DefaultCacheDir()
		return fetch.New(options), err
	})
}

// CheckVars refuses the variables given to a run that none of the clusters uses. Unless their tasks have been built,
// an entry with substitute may yet use any.
func CheckVars(vars map[string]string, built bool, clusters ...*v1.Cluster) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if !slices.ContainsFunc(clusters, func(c *v1.Cluster) bool {
			return c.UsesVar(name) || !built && slices.ContainsFunc(c.Spec.Manifests, func(m v1.Manifest) bool {
				return m.Substitutes()
			})
		}) {
			errs = append(errs,
				fmt.Errorf("nothing uses the variable %s that was given to this run: correct its name, "+
					"or write ${vars.%[1]s} in the spec or in an entry with `substitute: true`", name))
		}
	}
	return errors.Join(errs...)
}
