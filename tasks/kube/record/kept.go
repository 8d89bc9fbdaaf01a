package record

import (
	"bytes"
	"slices"
)

// Kept is the part of a record that a revision holds among its sensitive values: the generated values that the
// release's objects had then.
type Kept struct {
	Key    []byte  `json:"key"`
	Values []Value `json:"values,omitempty"`
	Pins   []Pin   `json:"pins,omitempty"`
}

// Kept returns the values that are in use, or nil if there are none.
func (r *Release) Kept() *Kept {
	kept := &Kept{Key: r.Generated.Key, Pins: r.Pins}
	for _, v := range r.Generated.Values {
		if v.Former = nil; v.Slot != "" {
			kept.Values = append(kept.Values, v)
		}
	}
	if len(kept.Values)+len(kept.Pins) == 0 {
		return nil
	}
	return kept
}

// Has reports whether the record has a value with the same result, at whichever place.
func (r *Release) Has(v Value) bool {
	return slices.ContainsFunc(r.Generated.Values, func(own Value) bool { return bytes.Equal(own.Result, v.Result) })
}

// Restore puts one of the kept values back in its place, with the pins of its fields. The value that had the place
// stays in the record.
func (r *Release) Restore(kept *Kept, v Value) {
	if r.Generated.Key == nil {
		r.Generated.Key = kept.Key
	}
	values := slices.DeleteFunc(slices.Clone(r.Generated.Values), func(own Value) bool {
		return own.Call == v.Call && bytes.Equal(own.Result, v.Result)
	})
	for i, own := range values {
		if own.Slot == v.Slot {
			values[i].Slot, values[i].Fields = "", nil
		}
	}
	pinned := func(pin Pin) bool { return slices.Contains(v.Fields, Field{pin.Address, pin.Path}) }
	values = append(values, v)
	r.Generated.Values, r.Pins = values, slices.DeleteFunc(slices.Clone(r.Pins), pinned)
	for _, pin := range kept.Pins {
		if pinned(pin) {
			r.Pins = append(r.Pins, pin)
		}
	}
}
