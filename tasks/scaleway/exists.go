package scaleway

import (
	"context"
	"errors"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// Exists reports whether the record set that a step's Before describes was in the zone when Plan listed it, whoever
// owns it now.
func (t *Target) Exists(_ context.Context, before upup.Document) (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.planned == nil {
		return false, errors.New("the zone was not planned")
	}
	name, _ := before["name"].(string)
	kind, _ := before["type"].(string)
	return t.planned.set(setKey{name, dnsname.Type(kind)}).exists(), nil
}
