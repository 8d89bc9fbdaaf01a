package kube

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

const (
	inventoryName = "clusterctl-inventory"
	inventoryKey  = "inventory.json"
	traceSize     = 5
)

func configMaps() resource { return coreResource("ConfigMap", "configmaps", true) }

// inventory records where objects of ours may be, so that the last one of a kind or namespace is still found. It is
// widened before a write and narrowed after pruning, so a run that dies leaves it too wide, never too narrow.
type inventory struct {
	Version int    `json:"version"`
	Owner   owner  `json:"owner"`
	Zone    string `json:"zone,omitempty"`
	// Kinds is keyed by "Kind.group".
	Kinds map[string]place `json:"kinds"`
	// FinishedJobs holds the digests of Jobs that delete themselves, so that they do not run again at every update.
	FinishedJobs map[upup.Key]string `json:"finishedJobs,omitempty"`
	// Traces is a sorted run of short address hashes. It only tells a deleted object from a new one in the plan's "why".
	Traces []byte `json:"traces,omitempty"`
	// Unready has the traces of the objects that a run wrote and then waited for in vain.
	Unready []byte `json:"unready,omitempty"`

	stored *unstructured.Unstructured // nil if the cluster has none
}

type place struct {
	Version    string   `json:"version"`
	Namespaces []string `json:"namespaces,omitempty"`
}

func (inv *inventory) exists() bool { return inv.stored != nil }

func (inv *inventory) add(kind schema.GroupVersionKind, namespaces ...string) {
	key := kind.GroupKind().String()
	known := inv.Kinds[key].Namespaces
	for _, namespace := range namespaces {
		if i, found := slices.BinarySearch(known, namespace); !found && namespace != "" {
			known = slices.Insert(known, i, namespace)
		}
	}
	inv.Kinds[key] = place{kind.Version, known}
}

func (inv *inventory) places(yield func(schema.GroupVersionKind, []string) bool) {
	for key, place := range inv.Kinds {
		if !yield(schema.ParseGroupKind(key).WithVersion(place.Version), place.Namespaces) {
			return
		}
	}
}

func traceOf(address upup.Key) []byte {
	sum := sha256.Sum256([]byte(address))
	return sum[:traceSize]
}

func traceSet(traces []byte) map[string]bool {
	set := map[string]bool{}
	for trace := range slices.Chunk(traces, traceSize) {
		set[string(trace)] = true
	}
	return set
}

func joinTraces(traces [][]byte) []byte {
	slices.SortFunc(traces, bytes.Compare)
	return bytes.Join(traces, nil)
}

func (t *Target) readInventory(ctx context.Context) (*inventory, error) {
	stored, err := t.reader.get(ctx, configMaps(), systemNamespace, inventoryName)
	if apierrors.IsNotFound(err) {
		return &inventory{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the inventory: %w", explain(err))
	}
	inv := &inventory{stored: stored}
	err = json.Unmarshal([]byte(stringAt(stored.Object, "data", inventoryKey)), inv)
	if inv.Version <= formatVersion && (err != nil || inv.Version < 1 || inv.Owner == "") {
		return nil, fmt.Errorf("the ConfigMap %s/%s is damaged: restore it, or delete it to have it rebuilt from the spec", systemNamespace, inventoryName)
	}
	return inv, nil
}

func (t *Target) newInventory() *inventory {
	return &inventory{Version: formatVersion, Owner: t.owner, Zone: t.opts.Zone, Kinds: map[string]place{}, FinishedJobs: map[upup.Key]string{}}
}

// writeInventory stores next unless the cluster has it already.
func (t *Target) writeInventory(ctx context.Context, next *inventory) error {
	content, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if t.inventory.exists() && stringAt(t.inventory.stored.Object, "data", inventoryKey) == string(content) {
		return nil
	}
	next.stored, err = objectOf(t.writer.apply(ctx, configMaps(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": map[string]any{"namespace": systemNamespace, "name": inventoryName},
		"data":     map[string]any{inventoryKey: string(content)},
	}}, true))
	if err != nil {
		return fmt.Errorf("writing the inventory: %w", err)
	}
	t.inventory = next
	return nil
}

// widen makes the inventory cover everything that this run may write. Once that has succeeded it does nothing.
func (t *Target) widen(ctx context.Context) error {
	t.widening.Lock()
	defer t.widening.Unlock()
	if t.widened {
		return nil
	}
	next := t.newInventory()
	next.FinishedJobs, next.Traces, next.Unready = t.inventory.FinishedJobs, t.inventory.Traces, t.inventory.Unready
	for kind, namespaces := range t.inventory.places {
		next.add(kind, namespaces...)
	}
	for _, it := range t.items {
		if it.want != nil && it.step.Err == nil {
			next.add(it.kind, it.namespace, it.defaultNamespace)
		}
	}
	err := t.writeInventory(ctx, next)
	t.widened = err == nil
	return err
}

// Finish implements [upup.Finisher]. It narrows the inventory to what is still there or, at the end of a teardown,
// removes it and the lock.
func (t *Target) Finish(ctx context.Context) error {
	next, onlyKept := t.narrowed()
	const attempts, pause = 8, 250 * time.Millisecond
	for attempt := 1; ; attempt++ {
		err := t.lease.check()
		switch {
		case err != nil:
		case !t.opts.Teardown || !onlyKept:
			err = t.writeInventory(ctx, next)
		case t.inventory.exists():
			err = t.writer.delete(ctx, configMaps(), t.inventory.stored)
		}
		if err == nil && t.opts.Teardown {
			return t.lease.release(ctx)
		}
		if !isHiccup(err) || attempt == attempts || !sleep(ctx, time.Duration(attempt)*pause) {
			return explain(err)
		}
	}
}

// narrowed returns the inventory of what remains, and whether all of that is of the kinds that a teardown keeps.
func (t *Target) narrowed() (next *inventory, onlyKept bool) {
	next, onlyKept = t.newInventory(), true
	for kind, namespaces := range t.inventory.places {
		if t.unsearched[kind.GroupKind()] {
			next.add(kind, namespaces...)
			onlyKept = false
		}
	}
	var traces, unready [][]byte
	for _, it := range t.items {
		if it.want == nil && it.written {
			continue
		}
		onlyKept = onlyKept && holdsData(it.kind.GroupKind())
		if it.step.Err == nil || it.seen {
			next.add(it.kind, it.namespace, it.defaultNamespace)
		}
		if it.written || it.seen {
			traces = append(traces, traceOf(it.address))
		}
		if it.unready {
			unready = append(unready, traceOf(it.address))
		}
		if digest := it.finishedDigest(t.inventory); digest != "" {
			next.FinishedJobs[it.address] = digest
		}
	}
	next.Traces, next.Unready = joinTraces(traces), joinTraces(unready)
	return next, onlyKept
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
