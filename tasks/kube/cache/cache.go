// Package cache keeps in the cluster what is costly to work out again, so that a plan on a new machine finds it.
//
// An entry is encrypted with a digest of the inputs that it was made from, and of this program. So it opens only for
// someone who could make it again, and whatever is outdated, damaged or from another version is simply not found.
package cache

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
)

// Key says which entry is meant, and what it must have been made from.
type Key struct {
	// Name tells the entries of an addon apart. Addon is empty for one that is about the whole cluster.
	Addon, Name string
	// Inputs holds JSON values. Where they could be guessed, one of them should be a random key.
	Inputs []any
}

// Options say how a run uses the cache.
type Options struct {
	// Refresh leaves the cluster's entries unused.
	Refresh bool
	// Writes is set if the run may call [Cache.Save]. Otherwise nothing is worth putting in.
	Writes bool
	// Addons, if set, are the only ones whose entries are read. It does not go with Writes.
	Addons []string
}

// Cache is the entries of one owner. It is safe for concurrent use. A nil Cache has none, and takes none.
type Cache struct {
	opts   Options
	reader *kubeapi.Client
	owner  marks.Owner

	reading sync.Once
	stored  map[string]*stored // by the entry's id; nil if they could not be listed

	outdated atomic.Bool

	mu sync.Mutex
	// added has the entries that this run has made, and asked the ids of those that it has looked for, by addon.
	added map[string]entry
	asked map[string]map[string]bool
}

type entry struct {
	addon  string
	sealed []byte
}

// New returns a cluster's cache. It makes no request.
func New(reader *kubeapi.Client, owner marks.Owner, opts Options) *Cache {
	if program() == nil {
		return nil
	}
	return &Cache{opts: opts, reader: reader.Impatient(), owner: owner, added: map[string]entry{},
		asked: map[string]map[string]bool{}}
}

// Writes reports whether [Cache.Put] keeps anything.
func (c *Cache) Writes() bool { return c != nil && c.opts.Writes }

// Outdate notes that an addon had to be rendered.
func (c *Cache) Outdate() {
	if c != nil {
		c.outdated.Store(true)
	}
}

// Outdated reports whether an addon had to be rendered.
func (c *Cache) Outdated() bool { return c != nil && c.outdated.Load() }

// Used reports whether the run has looked for any entry.
func (c *Cache) Used() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.asked) > 0
}

// Get decodes an entry, and reports whether there is one for these inputs.
func (c *Cache) Get(ctx context.Context, key Key, into any) bool {
	if c == nil {
		return false
	}
	id := c.idOf(key)
	c.mu.Lock()
	found, isAdded := c.added[id]
	if c.asked[key.Addon] == nil {
		c.asked[key.Addon] = map[string]bool{}
	}
	c.asked[key.Addon][id] = true
	c.mu.Unlock()
	if !isAdded && !c.opts.Refresh {
		if c.read(ctx); c.stored[id] != nil {
			found = c.stored[id].entry
		}
	}
	if found.sealed == nil {
		return false
	}
	content, err := cipherOf(key).Open(nil, nil, found.sealed, nil)
	if err == nil {
		content, err = s2.Decode(nil, content)
	}
	return err == nil && kubejson.Unmarshal(content, into) == nil
}

// Put notes an entry for [Cache.Save], and for the rest of the run.
func (c *Cache) Put(key Key, value any) {
	if !c.Writes() {
		return
	}
	content, err := json.Marshal(value)
	if err != nil {
		return
	}
	sealed := cipherOf(key).Seal(nil, nil, s2.EncodeBetter(nil, content), nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.added[c.idOf(key)] = entry{key.Addon, sealed}
}

func cipherOf(key Key) cipher.AEAD {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]any{program(), key}) // It holds JSON values only.
	block, _ := aes.NewCipher(digest.Sum(nil))                // The key has the right length.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
