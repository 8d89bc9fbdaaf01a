package cache

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// An entry is one or more Secrets beside the sensitive values of revisions, named by its id and a number.
const (
	prefix, role = "clusterctl-cache-", "cache"
	// addonLabel has a hash of the addon's name, which may be too long for a label.
	addonLabel = marks.Prefix + "cache-of"
	partKey    = "part"
	partSize   = 900 << 10
)

// stored is an entry as the cluster has it, with its Secrets by number. They have lost their data.
type stored struct {
	entry
	secrets map[int]*unstructured.Unstructured
}

func (c *Cache) idOf(key Key) string {
	name, _ := json.Marshal([]string{string(c.owner), key.Addon, key.Name}) // Strings only.
	return prefix + marks.Sum(name)
}

// Prefetch has the entries read while the caller does other work.
func (c *Cache) Prefetch(ctx context.Context) {
	if c != nil && !c.opts.Refresh {
		go c.read(ctx)
	}
}

func (c *Cache) read(ctx context.Context) {
	c.reading.Do(func() {
		var found map[string]*stored
		group, contact := errgroup.WithContext(ctx)
		group.Go(func() (err error) { found, err = list(contact, c.reader, c.opts.Addons); return err })
		// Only this request tells quickly that the server is out of reach.
		group.Go(func() error { _, err := c.reader.Version(contact); return err })
		if err := group.Wait(); err != nil {
			klog.V(1).InfoS("The cache is not used", "err", err)
			return
		}
		c.stored = found
	})
}

// list returns the entries of the whole cluster and of some addons or, without any, all.
func list(ctx context.Context, reader *kubeapi.Client, addons []string) (map[string]*stored, error) {
	found, parts := map[string]*stored{}, map[*unstructured.Unstructured][]byte{}
	query := kubeapi.Query{Resource: kubeapi.Secrets(), Namespace: history.ValuesNamespace,
		Labels: history.Label + "=" + role}
	if len(addons) > 0 {
		hashes := []string{marks.Sum(nil)}
		for _, addon := range addons {
			hashes = append(hashes, marks.Sum([]byte(addon)))
		}
		query.Labels += fmt.Sprintf(",%s in (%s)", addonLabel, strings.Join(hashes, ","))
	}
	if err := reader.ListData(ctx, query, func(secret *unstructured.Unstructured, data map[string][]byte) {
		id, suffix, _ := strings.Cut(secret.GetName(), ".")
		number, _ := strconv.Atoi(suffix) // A wrong one spoils the entry, which then does not open.
		if found[id] == nil {
			found[id] = &stored{entry{addon: marks.Addon(secret)}, map[int]*unstructured.Unstructured{}}
		}
		found[id].secrets[number], parts[secret] = secret, data[partKey]
	}); err != nil {
		return nil, kubeapi.Explain(err)
	}
	for _, s := range found {
		for _, number := range slices.Sorted(maps.Keys(s.secrets)) {
			s.sealed = append(s.sealed, parts[s.secrets[number]]...)
		}
	}
	return found, nil
}

// Save writes the entries that were put in, and deletes those that the run had no use for. It leaves alone the addons
// that are outside the scope.
func (c *Cache) Save(ctx context.Context, writer *kubeapi.Client, scope upup.Scope) (err error) {
	if !c.Writes() {
		return nil
	}
	// The first attempt gives up quickly. What these credentials cannot list, they could neither use nor remove.
	if c.read(ctx); c.stored == nil {
		if c.stored, err = list(ctx, writer, nil); err != nil {
			return err
		}
	}
	covers := func(addon string) bool { return addon == "" || scope.Covers(addon) }
	var written, unused []*unstructured.Unstructured
	counts := map[string]int{}
	for id, e := range c.added {
		for part := range slices.Chunk(e.sealed, partSize) {
			if covers(e.addon) {
				written = append(written, secretOf(fmt.Sprintf("%s.%d", id, counts[id]), e.addon, part))
				counts[id]++
			}
		}
	}
	for id, s := range c.stored {
		for number, secret := range s.secrets {
			if covers(s.addon) && (!c.asked[s.addon][id] || counts[id] > 0 && number >= counts[id]) {
				unused = append(unused, secret)
			}
		}
	}
	return cmp.Or(write(ctx, writer, written), remove(ctx, writer, unused))
}

// Remove deletes all entries.
func Remove(ctx context.Context, reader, writer *kubeapi.Client) error {
	found, err := list(ctx, reader, nil)
	var secrets []*unstructured.Unstructured
	for _, s := range found {
		secrets = slices.AppendSeq(secrets, maps.Values(s.secrets))
	}
	if err = cmp.Or(err, remove(ctx, writer, secrets)); err != nil {
		return fmt.Errorf("removing the cache: %w", err)
	}
	return nil
}

func secretOf(name, addon string, part []byte) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "data": map[string]any{partKey: base64.StdEncoding.EncodeToString(part)},
		"metadata": map[string]any{
			"namespace": history.ValuesNamespace, "name": name,
			"labels":      map[string]any{history.Label: role, addonLabel: marks.Sum([]byte(addon))},
			"annotations": map[string]any{marks.AddonAnnotation: addon},
		},
	}}
}

func write(ctx context.Context, writer *kubeapi.Client, secrets []*unstructured.Unstructured) error {
	if len(secrets) == 0 {
		return nil
	}
	apply := func(secret *unstructured.Unstructured) error {
		_, err := writer.Apply(ctx, kubeapi.Secrets(), secret, true)
		return err
	}
	err := apply(secrets[0])
	if apierrors.IsNotFound(err) {
		err = history.CreateNamespace(ctx, writer)
	} else {
		secrets = secrets[1:]
	}
	if err != nil {
		return kubeapi.Explain(err)
	}
	return each(secrets, apply)
}

func remove(ctx context.Context, writer *kubeapi.Client, secrets []*unstructured.Unstructured) error {
	return each(secrets, func(secret *unstructured.Unstructured) error {
		_, err := writer.Delete(ctx, kubeapi.Secrets(), secret)
		return err
	})
}

func each(secrets []*unstructured.Unstructured, do func(*unstructured.Unstructured) error) error {
	errs := make([]error, len(secrets))
	parallel.Each(secrets, func(i int, secret *unstructured.Unstructured) { errs[i] = do(secret) })
	return kubeapi.Explain(cmp.Or(errs...))
}
