package fetch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

const (
	// lockVersion 2 added git. A file without it is still written as version 1.
	lockVersion = 2
	lockHeader  = "# Written by \"clusterctl lock\". Keep it in version control, beside the spec.\n"
)

// Lock is the content of a lock file.
type Lock struct {
	Path    string  `yaml:"-"`
	Version int     `yaml:"lockVersion"`
	Sources []Entry `yaml:"sources"`
}

// Request is a source as a lock file names it, without credentials.
type Request struct {
	URL        string `yaml:"url,omitempty"`
	Chart      string `yaml:"chart,omitempty"`
	Repository string `yaml:"repository,omitempty"`
	Git        string `yaml:"git,omitempty"`
	// Query tells apart addresses that differ only in their query. That may hold a token, so this is 32 bits of a hash.
	Query     string `yaml:"query,omitempty"`
	Requested string `yaml:"requested,omitempty"`
}

// Entry says what a request gave when it was locked.
type Entry struct {
	Request `yaml:",inline"`
	Version string `yaml:"version,omitempty"`
	// Commit is set for git. Version is then the tag that a range chose.
	Commit string `yaml:"commit,omitempty"`
	// Archive is the address that the repository's index gave.
	Archive string `yaml:"archive,omitempty"`
	SHA256  string `yaml:"sha256"`
	// Indirect is as in [Want]. It lets an [Audit] find stale entries without that content.
	Indirect bool `yaml:"indirect,omitempty"`
}

// Name is the chart's name, the URL or the git repository.
func (r Request) Name() string { return cmp.Or(r.Chart, r.URL, r.Git) }

// Revision is how people tell an entry from an earlier one: the version, or the start of a commit or of a hash.
func (e Entry) Revision() string {
	if e.URL != "" {
		return "sha256:" + e.SHA256[:12]
	}
	if e.Git != "" {
		return strings.TrimSpace(e.Version + " " + e.Commit[:12])
	}
	return e.Version
}

func requestOf(source Source) Request {
	request := Request{URL: Public(source.URL), Chart: source.Name, Git: Public(source.Git),
		Repository: strings.TrimRight(Public(source.Repository), "/"), Requested: source.Version}
	if location, err := url.Parse(cmp.Or(source.URL, source.Repository)); err == nil && location.RawQuery != "" {
		request.Query = hash([]byte(request.URL + request.Repository + "?" + location.RawQuery))[:8]
	}
	return request
}

// LockPath names the lock file of a spec: prod.yaml has prod.lock.
func LockPath(spec string) string {
	switch extension := filepath.Ext(spec); strings.ToLower(extension) {
	case ".yaml", ".yml", ".json":
		spec = strings.TrimSuffix(spec, extension)
	}
	return spec + ".lock"
}

// ReadLock reads a lock file. One that does not exist locks nothing.
func ReadLock(path string) (Lock, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Lock{Path: path}, nil
	} else if err != nil {
		return Lock{}, err
	}
	return ParseLock(path, data)
}

// ParseLock is [ReadLock] for a file's content.
func ParseLock(path string, data []byte) (Lock, error) {
	const remedy = `restore it from version control, or delete it and run "clusterctl lock"`
	documents, err := yamlfile.Parse(path, data)
	if err != nil {
		return Lock{}, err
	}
	var file struct {
		Version int       `yaml:"lockVersion"`
		Sources yaml.Node `yaml:"sources"`
	}
	switch {
	case len(documents) != 1 || documents[0].Decode(&file) != nil || file.Version < 1:
		return Lock{}, fmt.Errorf("%s is not a lock file of clusterctl: %s", path, remedy)
	case file.Version > lockVersion:
		return Lock{}, fmt.Errorf("%s has lockVersion %d, and this release reads up to %d: upgrade clusterctl", path,
			file.Version, lockVersion)
	case file.Sources.Kind != yaml.SequenceNode && !yamlfile.IsNull(&file.Sources):
		return Lock{}, fmt.Errorf("%s:%d: sources is not a list: %s", path, file.Sources.Line, remedy)
	}
	lock, seen := Lock{Path: path, Version: file.Version}, map[Request]bool{}
	for _, node := range file.Sources.Content {
		var entry Entry
		err := node.Decode(&entry)
		entry.SHA256 = strings.ToLower(entry.SHA256)
		switch {
		case entry.Git != "" && (err != nil || !isHash(entry.SHA256) || !isCommit(entry.Commit)):
			return Lock{}, fmt.Errorf("%s:%d: an entry for git needs a commit and a sha256: %s",
				path, node.Line, remedy)
		case entry.Git == "" && (err != nil || !isHash(entry.SHA256) ||
			(entry.URL == "") == (entry.Repository == "" || entry.Version == "")):
			return Lock{}, fmt.Errorf("%s:%d: an entry needs a sha256, and either a url or a repository and "+
				"a version: %s", path, node.Line, remedy)
		case seen[entry.Request]:
			return Lock{}, fmt.Errorf("%s:%d: this source is locked twice: delete one of its entries", path, node.Line)
		}
		lock.Sources, seen[entry.Request] = append(lock.Sources, entry), true
	}
	return lock, nil
}

// Marshal gives the same bytes for the same entries, in whatever order the spec has them.
func (l Lock) Marshal() ([]byte, error) {
	if l.Version = 1; slices.ContainsFunc(l.Sources, func(e Entry) bool { return e.Git != "" }) {
		l.Version = lockVersion
	}
	l.Sources = slices.SortedFunc(slices.Values(l.Sources), func(a, b Entry) int {
		return slices.Compare(
			[]string{a.Git, a.Chart, a.Repository, a.URL, a.Query, a.Requested},
			[]string{b.Git, b.Chart, b.Repository, b.URL, b.Query, b.Requested})
	})
	out := bytes.NewBufferString(lockHeader)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(l), encoder.Close())
	return out.Bytes(), err
}

func (l Lock) name() string { return cmp.Or(l.Path, "a lock file") }

// Find returns the entry of a source.
func (l Lock) Find(source Source) (Entry, bool) {
	request := requestOf(source)
	for _, entry := range l.Sources {
		if entry.Request == request {
			return entry, true
		}
	}
	return Entry{}, false
}

// ErrChanged is wrapped by the error for a URL whose content is not the locked one.
var ErrChanged = errors.New("if you trust the change, upgrade the lock")

// verify refuses content that differs from the source's own entry, which is zero if it has none.
// A chart's version is also held to the entries of other requests, so that a new range lets no new content in.
func (l Lock) verify(own, got Entry) error {
	for _, locked := range l.Sources {
		switch {
		case locked.SHA256 == got.SHA256:
		case got.Git != "" && locked.Request == own.Request:
			return fmt.Errorf(`the files of the commit have SHA-256 %s, but %s has %s: restore the lock file, or run `+
				`"clusterctl lock --upgrade"`, got.SHA256, l.name(), locked.SHA256)
		case got.URL != "" && locked.Request == own.Request:
			return fmt.Errorf("the content has SHA-256 %s, but %s has %s: %w", got.SHA256, l.name(),
				locked.SHA256, ErrChanged)
		case got.Repository != "" && (locked.Request == own.Request ||
			sameChart(locked, got) && locked.Version == got.Version):
			return fmt.Errorf(`version %s was published again with other content: it has SHA-256 %s, but %s has %s. `+
				`If you trust the change, delete the chart's entry there and run "clusterctl lock"`, locked.Version,
				got.SHA256, l.name(), locked.SHA256)
		}
	}
	return nil
}

func sameChart(a, b Entry) bool {
	a.Requested = b.Requested
	return a.Request == b.Request
}

func isHash(text string) bool { return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == "" }
