package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// Nearly every chart asks for some APIs, and few ask for those that another chart adds. Knowing which it has asked for
// spares it a second render whenever the spec or the cluster gains a CRD.

// APIs is what renders have learnt from .Capabilities.APIVersions.
type APIs struct {
	// Has holds the answers that they got. All is set if one has seen the whole list, and is that list.
	Has map[string]bool `json:",omitempty"`
	All []string        `json:",omitempty"`
}

// HoldIn reports whether they would learn the same from another list.
func (a APIs) HoldIn(served []string) bool {
	for name, has := range a.Has {
		if slices.Contains(served, name) != has {
			return false
		}
	}
	return a.All == nil || slices.Equal(a.All, served)
}

// Asked collects [APIs]. The zero value is ready for concurrent use.
type Asked struct {
	mu   sync.Mutex
	apis APIs
}

// Add notes more that has been learnt.
func (a *Asked) Add(more APIs) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.apis.Has == nil {
		a.apis.Has = map[string]bool{}
	}
	if maps.Copy(a.apis.Has, more.Has); more.All != nil {
		a.apis.All = more.All
	}
}

// APIs returns what has been learnt so far.
func (a *Asked) APIs() APIs {
	a.mu.Lock()
	defer a.mu.Unlock()
	return APIs{maps.Clone(a.apis.Has), a.apis.All}
}

// capabilities has the fields of Helm's own.
type capabilities struct {
	KubeVersion common.KubeVersion
	APIVersions versionSet
	HelmVersion any
}

func (c *capabilities) Copy() *capabilities { return new(*c) }

// versionSet is a function, so that it still leads to the same place in a context that a template has copied.
type versionSet func() Input

func (v versionSet) Has(name string) bool {
	in := v()
	has := slices.Contains(in.APIVersions, name)
	in.Asked.Add(APIs{Has: map[string]bool{name: has}})
	return has
}

func (v versionSet) all() []string {
	in := v()
	in.Asked.Add(APIs{All: in.APIVersions})
	return in.APIVersions
}

// These are for a template that prints its whole context.

func (v versionSet) MarshalJSON() ([]byte, error) { return json.Marshal(v.all()) }
func (v versionSet) MarshalYAML() (any, error)    { return v.all(), nil }
func (v versionSet) String() string               { return fmt.Sprint(v.all()) }

// watched returns what the templates get as .Capabilities. Any that may treat the APIs as a list get Helm's own.
func (c *Chart) watched(helms *common.Capabilities, in Input) any {
	if in.Asked == nil {
		return helms
	}
	versions, asList := versionSet(func() Input { return in }), c.listsAPIs
	nested.Each(in.Values, func(text string) { asList = asList || listsAPIs([]byte(text)) })
	if asList {
		versions.all()
		return helms
	}
	return &capabilities{helms.KubeVersion, versions, helms.HelmVersion}
}

// listsAPIs reports whether a text, which tpl may run, might do more with the capabilities than ask for a version or an
// API.
func listsAPIs(text []byte) bool {
	count := func(word string) int { return bytes.Count(text, []byte(word)) }
	return count(".APIVersions") > count(".APIVersions.Has") || count("oToml") > 0 ||
		count(".Capabilities.") > count(".Capabilities.APIVersions.Has")+count(".Capabilities.KubeVersion")+
			count(".Capabilities.HelmVersion")
}
