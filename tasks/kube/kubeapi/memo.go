package kubeapi

import "sync"

// Memo computes each key's value once, however many ask at the same time.
type Memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]func() (V, error)
}

func (m *Memo[K, V]) Get(key K, compute func() (V, error)) (V, error) {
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

func (m *Memo[K, V]) Forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
