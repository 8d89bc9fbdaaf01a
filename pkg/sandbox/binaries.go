package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// ErrNoBinaries says that etcd or kube-apiserver is in none of the usual places. [Fetch] mends that.
var ErrNoBinaries = errors.New("not in KUBEBUILDER_ASSETS, on PATH or in the cache folder")

const (
	defaultVersion = "1.34"
	condaEtcd      = "etcd=3.4.16"
	setupEnvtest   = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.24.1"
)

// release is a Kubernetes version as each source spells it.
type release struct{ conda, envtest string }

// releaseOf pins the versions that the tests run on, and takes the newest patch of any other.
func releaseOf(version string) release {
	switch version {
	case "1.30":
		return release{conda: "1.30.3", envtest: "1.30.3"}
	case "1.34":
		return release{conda: "1.34.3", envtest: "1.34.1"}
	}
	return release{conda: version, envtest: version + ".x"}
}

var minorVersion = regexp.MustCompile(`^1\.[1-9][0-9]$`)

func cacheFolder(version string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "clusterctl", "kubernetes-"+version), err
}

func findProgram(dir, name string) (string, error) {
	if dir != "" {
		return lookPath(filepath.Join(dir, name))
	}
	var places []string
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		places = append(places, filepath.Join(assets, name))
	}
	places = append(places, name)
	if cache, err := cacheFolder(defaultVersion); err == nil {
		places = append(places, filepath.Join(cache, name))
	}
	for _, place := range places {
		if path, err := lookPath(place); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w", name, ErrNoBinaries)
}

func lookPath(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// Fetch returns a folder, under the user's cache folder, with etcd, kube-apiserver and kubectl for a Kubernetes version
// such as "1.30" (empty: the default). The first time it downloads them, from conda-forge if micromamba, mamba or conda
// is on PATH and otherwise with setup-envtest, which needs Go. It tells progress what it does.
func Fetch(ctx context.Context, version string, progress io.Writer) (string, error) {
	version = cmp.Or(version, defaultVersion)
	if !minorVersion.MatchString(version) {
		return "", fmt.Errorf("%q is not a Kubernetes version such as %s", version, defaultVersion)
	}
	dir, err := cacheFolder(version)
	if err != nil {
		return "", err
	}
	if complete(dir) == nil {
		return dir, nil
	}
	var failures []error
	for _, source := range sources(releaseOf(version)) {
		fmt.Fprintf(progress, "Fetching etcd and Kubernetes %s with %s into %s\n", version, source.name, dir)
		err := source.install(ctx, dir)
		if err == nil {
			return dir, nil
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		failures = append(failures, fmt.Errorf("%s: %w", source.name, err))
	}
	if len(failures) == 0 {
		failures = append(failures, errors.New("none of micromamba, mamba, conda and go is on PATH"))
	}
	return "", fmt.Errorf("cannot fetch Kubernetes %s: %w\nInstall micromamba or Go, or put etcd and kube-apiserver "+
		"in a folder and name it in KUBEBUILDER_ASSETS", version, errors.Join(failures...))
}

func complete(dir string) error {
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		if _, err := lookPath(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// source is a command that downloads the programs to somewhere below the folder "download" of its working folder.
type source struct {
	name     string
	command  []string
	programs string // where they then are, as a glob
}

func sources(r release) []source {
	var found []source
	for _, conda := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(conda); err == nil {
			found = append(found, source{name: conda, programs: "download/bin/*", command: []string{
				conda, "create", "--yes", "--quiet", "--prefix", "./download", "--override-channels", "--channel",
				"conda-forge", condaEtcd, "kubernetes-server=" + r.conda, "kubernetes-client=" + r.conda,
			}})
			break
		}
	}
	if _, err := exec.LookPath("go"); err == nil {
		found = append(found, source{name: "setup-envtest", programs: "download/k8s/*/*", command: []string{
			"go", "run", setupEnvtest, "use", r.envtest, "--bin-dir", "download",
		}})
	}
	return found
}

// install makes dir appear whole or not at all, so several processes may fetch at once.
func (s source) install(ctx context.Context, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(dir), "fetching-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	cmd.Dir = scratch
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, strings.TrimSpace(string(output)))
	}
	programs, err := fs.Glob(os.DirFS(scratch), s.programs)
	if err != nil {
		return err
	}
	staged := filepath.Join(scratch, "staged")
	if err := os.Mkdir(staged, 0o750); err != nil {
		return err
	}
	for _, program := range programs {
		program = filepath.Join(scratch, program)
		// setup-envtest leaves its folder read-only.
		if err := errors.Join(
			os.Chmod(filepath.Dir(program), 0o700),
			os.Rename(program, filepath.Join(staged, filepath.Base(program))),
		); err != nil {
			return err
		}
	}
	if err := complete(staged); err != nil {
		return err
	}
	if complete(dir) != nil {
		if err := errors.Join(os.RemoveAll(dir), os.Rename(staged, dir)); complete(dir) != nil {
			return err
		}
	}
	return nil
}
