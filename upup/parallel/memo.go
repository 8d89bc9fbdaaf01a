package parallel

import "sync"

// Memo computes the value of each key once, however many goroutines ask for it at the same time. The zero value is
// ready to use.
type Memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]func() (V, error)
}

// Get returns what the first call of compute for the key returned, even if that was an error. A nil Memo remembers
// nothing.
func (m *Memo[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	if m == nil {
		return compute()
	}
	m.mu.Lock()
	if m.entries == nil {
		m.entries = map[K]func() (V, error){}
	}
	if m.entries[key] == nil {
		m.entries[key] = sync.OnceValues(compute)
	}
	entry := m.entries[key]
	m.mu.Unlock()
	return entry()
}

// Forget makes the next Get compute the key's value again.
func (m *Memo[K, V]) Forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
