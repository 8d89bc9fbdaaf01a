package planfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The errors of [Location.Find]. Either way, the caller must name the spec.
var (
	ErrPipedSpec    = errors.New("was made from a spec on a pipe")
	ErrSpecNotFound = errors.New("its spec is not")
)

// Location says where a plan's spec is, in ways that hold in another checkout. All are empty for a spec from a pipe.
type Location struct {
	FromRepository string `json:"from_repository,omitempty"`
	FromWorkDir    string `json:"from_workdir,omitempty"`
	FromPlan       string `json:"from_plan,omitempty"`
}

// Locate describes where specPath is, for a plan that is saved at planPath. It is empty for a pipe.
func Locate(specPath, planPath string) Location {
	if specPath == "" || strings.HasPrefix(specPath, "/dev/") {
		return Location{}
	}
	specDir, name := filepath.Split(specPath)
	planDir, _ := filepath.Split(planPath)
	from := func(dir string) string {
		path, _ := filepath.Rel(realDir(dir), filepath.Join(realDir(specDir), name)) // both are absolute
		return filepath.ToSlash(path)
	}
	l := Location{FromWorkDir: from("."), FromPlan: from(planDir)}
	if root := repositoryOf(specDir); root != "" {
		l.FromRepository = from(root)
	}
	return l
}

// Find returns the spec of the plan at planPath. The checkout that the user stands in comes before the one that the
// plan lies in or near, which may be the one that it was made from and would then always agree with it.
func (l Location) Find(planPath string) (string, error) {
	if l == (Location{}) {
		return "", fmt.Errorf("%s %w", planPath, ErrPipedSpec)
	}
	planDir, _ := filepath.Split(planPath)
	here := realDir(".")
	var tried []string
	for _, place := range [][2]string{
		{repositoryOf("."), l.FromRepository}, {here, l.FromWorkDir},
		{repositoryOf(planDir), l.FromRepository}, {realDir(planDir), l.FromPlan},
	} {
		if place[0] == "" || place[1] == "" {
			continue
		}
		path, _ := filepath.Rel(here, filepath.Join(place[0], place[1])) // both are absolute
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
		if !slices.Contains(tried, path) {
			tried = append(tried, path)
		}
	}
	return "", fmt.Errorf("%s: %w at %s", planPath, ErrSpecNotFound, strings.Join(tried, " or "))
}

// realDir returns a folder's absolute path without links, so that .. means the same to us as to the system.
// A folder that does not exist yet keeps its spelling.
func realDir(dir string) string {
	if !filepath.IsAbs(dir) {
		current, _ := os.Getwd() // without it no relative path can be opened either, and that is reported
		dir = current + "/" + dir
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return filepath.Clean(dir)
}

// repositoryOf returns the top of the Git checkout that holds dir, or "".
func repositoryOf(dir string) string {
	for dir = realDir(dir); ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}
