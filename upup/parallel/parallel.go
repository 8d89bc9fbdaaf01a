// Package parallel does the same for many items side by side.
package parallel

import "sync"

// For calls do for every index below n, in order and at most limit at once, and waits for all. Each call keeps its own
// result and error. Lasting workers keep their grown stacks, which a goroutine each would not.
func For(n, limit int, do func(i int)) {
	queue := make(chan int, n)
	for i := range n {
		queue <- i
	}
	close(queue)
	var workers sync.WaitGroup
	for range min(max(limit, 1), n) {
		workers.Go(func() {
			for i := range queue {
				do(i)
			}
		})
	}
	workers.Wait()
}

// Each is [For] with more workers than there are processors, since an item may wait for a download, a lookup or a
// program.
func Each[T any](items []T, do func(i int, item T)) {
	const workers = 8
	For(len(items), workers, func(i int) { do(i, items[i]) })
}
