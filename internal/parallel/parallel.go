// Package parallel does the same for many items side by side.
package parallel

import "golang.org/x/sync/errgroup"

// atOnce is more than there are processors, since an item may wait for a download, a lookup or a program.
const atOnce = 8

// Each calls do for every item, and waits for all. Each call keeps its own result and error.
func Each[T any](items []T, do func(i int, item T)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error { do(i, item); return nil })
	}
	_ = group.Wait()
}
