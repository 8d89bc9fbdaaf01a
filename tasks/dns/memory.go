package dns

import (
	"context"
	"slices"
	"strconv"
	"sync"
)

// Memory is a [Provider] whose zone is in the process. The zero value is an empty zone.
type Memory struct {
	mu      sync.Mutex
	records []Record
	added   int
}

// Describe implements [Provider].
func (m *Memory) Describe(context.Context) (ZoneInfo, error) { return ZoneInfo{HasAlias: true}, nil }

// Read implements [Provider].
func (m *Memory) Read(context.Context) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.records), nil
}

// Write implements [Provider].
func (m *Memory) Write(_ context.Context, edits []Edit) (written []Record, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gone := map[string]bool{}
	for _, edit := range edits {
		if edit.Old != nil {
			gone[edit.Old.ID] = true
		}
		if edit.New != nil {
			record := *edit.New
			m.added++
			record.ID = strconv.Itoa(m.added)
			written = append(written, record)
		}
	}
	m.records = append(slices.DeleteFunc(m.records, func(r Record) bool { return gone[r.ID] }), written...)
	return written, nil
}
