package generated

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// Fields is the text in some objects, by a name for its place that lasts from one render to the next.
type Fields map[string][]string

// Add adds an object's text. That of a Secret is decoded.
func (f Fields) Add(address string, object map[string]any) {
	f.add(address+" ", object)
	if object["kind"] == "Secret" {
		for key := range nested.Map(object, "data") {
			if plain, err := base64.StdEncoding.DecodeString(nested.String(object, "data", key)); err == nil {
				f[address+" .data."+key] = []string{string(plain)}
			}
		}
	}
}

// shortest is the length below which text may turn up in a field by chance.
const shortest = 8

func (f Fields) add(place string, value any) {
	switch value := value.(type) {
	case string:
		if len(value) >= shortest {
			f[place] = append(f[place], value)
		}
	case map[string]any:
		for key, child := range value {
			f.add(place+"."+key, child)
		}
	case []any:
		for _, item := range value { // positions would not last
			f.add(place+"["+nested.String(nested.AsMap(item), "name")+"]", item)
		}
	}
}

// holding returns the places that hold a value, plain or in base64.
func (f Fields) holding(v *value) (places []string) {
	plain := v.text()
	if len(plain) < shortest {
		return nil
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(plain))
	for place, texts := range f {
		if slices.ContainsFunc(texts, func(text string) bool {
			return strings.Contains(text, plain) || strings.Contains(text, encoded)
		}) {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return places
}

// Rehome notes where the render's values ended up, and reports whether it must be repeated, because one went to the
// wrong field and its slot now has another. lookedUp is what the render got from lookups.
//
// A value that a lookup also gave is in its old fields whatever the call did with it. So if it turns up in a new one,
// its slot is emptied, and the next render shows by a new value where that call really goes.
func (c *Calls) Rehome(rendered, lookedUp Fields) (again bool) {
	type stray struct {
		call
		places, others []string // where it is, and where of those it has not been
		lookedUp       bool
	}
	var strays []stray
	home, seen := map[*value]bool{}, map[*value]bool{}
	for _, made := range c.made {
		v := made.value
		if seen[v] {
			continue
		}
		seen[v] = true
		s := stray{call: made, places: rendered.holding(v), lookedUp: len(lookedUp.holding(v)) > 0}
		s.others = slices.DeleteFunc(slices.Clone(s.places), func(place string) bool {
			return slices.Contains(v.Homes, place)
		})
		switch {
		case len(s.others) == 0:
			home[v] = len(s.places) > 0
		case len(s.others) < len(s.places) && !s.lookedUp && !c.displaced(v, rendered):
			home[v], v.Homes = true, s.places
		default:
			strays = append(strays, s)
		}
	}
	slots := map[*value]string{}
	for _, s := range strays {
		owner := slices.IndexFunc(c.record.Values, func(v *value) bool {
			return v != s.value && v.Call == s.value.Call && !home[v] && slots[v] == "" && sharesAny(v.Homes, s.others)
		})
		if owner >= 0 {
			v := c.record.Values[owner]
			slots[v], v.Homes = s.slot, slices.Compact(slices.Sorted(slices.Values(slices.Concat(v.Homes, s.others))))
			s.value.Slot = ""
		}
	}
	for _, s := range strays {
		switch {
		case s.value.Slot == "":
		case s.lookedUp || slots[s.value] != "":
			s.value.Slot, again = "", true
		default:
			s.value.Homes = s.places
		}
	}
	for v, slot := range slots {
		v.Slot, again = slot, true
	}
	return again
}

// displaced reports whether a like call's value has taken one of a value's fields from it. Other fields, such as a
// file that lists all passwords, may hold both.
func (c *Calls) displaced(v *value, rendered Fields) bool {
	places := rendered.holding(v)
	lost := slices.DeleteFunc(slices.Clone(v.Homes), func(home string) bool { return slices.Contains(places, home) })
	return slices.ContainsFunc(c.made, func(made call) bool {
		return made.value.Call == v.Call && sharesAny(rendered.holding(made.value), lost)
	})
}

func sharesAny(a, b []string) bool {
	return slices.ContainsFunc(a, func(place string) bool { return slices.Contains(b, place) })
}
