// Package sources holds what the model is handed from outside, so that it touches no disk, network or cluster itself.
package sources

import (
	"context"
	"errors"
	"io/fs"

	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Sources is where a spec's addons come from. Only Files is required. All of it is used concurrently.
type Sources struct {
	// Files holds what the spec names by path. Dir is the spec's folder in it; an absolute path starts at its root.
	Files fs.FS
	Dir   string
	// Fetch returns a remote file, a chart's archive, or a git commit's files as [OpenTree] takes them. Without it a
	// remote source is an error.
	Fetch func(context.Context, Remote) ([]byte, error)
	// Decrypt returns the plain text of a file that SOPS encrypted. The name tells a JSON file from a binary one.
	Decrypt func(ctx context.Context, name string, encrypted []byte) ([]byte, error)
	// Keyless, if set, takes the place of Decrypt. Each encrypted value then gets a stand-in that follows from its
	// ciphertext. A number or a boolean gets one of two: the second if Keyless reports its ciphertext as new.
	Keyless func(ciphertext string) (isNew bool)
	// Unchecked, if set, lets the build go on with stand-ins where there is no key, and is told what that left
	// unchecked. The tasks of such a build must not be used.
	Unchecked func(note string)
	// Warning, if set, is told of what a build without a cluster has gone without.
	Warning func(error)
	// Charts keeps the charts that have been loaded, for other entries and other builds. Only the model reads it.
	Charts *Cache
	// Parsed does that for manifests. It pays only where many specs have the same.
	Parsed *Cache
	// Renders has what charts, kustomizations and large manifests gave in earlier runs. It is nil offline.
	Renders *cache.Cache
	// Cluster is nil offline.
	Cluster  Cluster
	Releases Releases
	// Simulated is set if Cluster has only what a spec has put there.
	Simulated bool
	// Skip, if set, reports the entries that are not read at all. They have no tasks but their createNamespace.
	Skip func(addon string) bool
	// Outside, if set, reports the addons that the run leaves out. One of them that cannot be read has no tasks, and
	// is no error: Unread is told of it, one call at a time. The same goes for any addon whose error wraps
	// [ErrNoValues].
	Outside func(addon string) bool
	Unread  func(addon string, why error)
}

// ErrNoValues is wrapped by the error of an addon that lacks a source of its valuesFrom. Other addons can go on.
var ErrNoValues = errors.New("values are missing")

// Cache keeps what one build has loaded for the next. Its keys and values have types that only the model knows.
type Cache = parallel.Memo[any, any]

// Remote is a file at a URL, a chart in a repository, or a git repository. For that, Version is the ref.
type Remote struct{ URL, Repository, Name, Git, Version string }

// AddonError is the error of one entry of spec.manifests.
type AddonError struct {
	Addon string
	Err   error
}

func (e *AddonError) Error() string { return e.Err.Error() }
func (e *AddonError) Unwrap() error { return e.Err }
