// Package registry lets one goroutine find what another is running.
package registry

import "sync"

// Map holds values for as long as their owners keep them registered.
// The zero value is empty and ready. It is safe for concurrent use.
type Map[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]*V
}

// Add makes value known to [Map.Get] until remove is called. A key must have one owner at a time.
func (m *Map[K, V]) Add(key K, value *V) (remove func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[K]*V{}
	}
	m.values[key] = value
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.values, key)
	}
}

// Get returns the value of a key, or nil.
func (m *Map[K, V]) Get(key K) *V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[key]
}
