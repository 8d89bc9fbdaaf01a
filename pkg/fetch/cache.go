package fetch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// DefaultCacheDir is the folder for downloads in the user's cache folder, or "" if the user has none.
func DefaultCacheDir() string {
	dir := os.Getenv("XDG_CACHE_HOME") // which os.UserCacheDir ignores on macOS
	if !filepath.IsAbs(dir) {
		var err error
		if dir, err = os.UserCacheDir(); err != nil {
			return ""
		}
	}
	return filepath.Join(dir, "clusterctl", "sources")
}

// cache is a folder. sha256/HASH holds content, and last/KEY the hash and version that a request last gave.
// It only saves time: what is missing, damaged or cannot be written is fetched again.
type cache string

func (c cache) get(sum string) ([]byte, bool) {
	if c == "" || !isHash(sum) {
		return nil, false
	}
	content, err := os.ReadFile(filepath.Join(string(c), "sha256", sum))
	return content, err == nil && hash(content) == sum
}

func (c cache) last(request Request) (got fetched, cached bool) {
	if c == "" {
		return got, false
	}
	line, _ := os.ReadFile(c.lastPath(request))
	got.entry.Request = request
	got.entry.SHA256, got.entry.Version, _ = strings.Cut(string(line), " ")
	got.content, cached = c.get(got.entry.SHA256)
	return got, cached
}

func (c cache) put(got fetched) {
	if c != "" && replace(filepath.Join(string(c), "sha256", got.entry.SHA256), got.content) == nil {
		_ = replace(c.lastPath(got.entry.Request), []byte(got.entry.SHA256+" "+got.entry.Version))
	}
}

func (c cache) lastPath(request Request) string {
	return filepath.Join(string(c), "last", hash(fmt.Appendf(nil, "%q", request)))
}

// replace writes a file in one step, for the user alone: it may come from a private repository.
func replace(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // it is gone already, unless something failed
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
