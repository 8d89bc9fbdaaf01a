// Package v1 is the cluster spec: its types, and Load, which reads, completes and checks one.
//
// Decoding, "did you mean", the JSON Schema and the field reference all follow from the types.
// A field's doc comment is its entry in the reference, and these tags describe it:
//
//	json:"name"         its key; an embedded struct without one lends its fields to the outer struct
//	required:"true"     it must be present and not empty
//	default:"60"        its value, in YAML, when the key is absent or null
//	enum:"A,B"          its values (a list's elements), matched in any letter case and stored as spelt here
//	min:"1" max:"9"     the range of a number
//	booleans:"yaml1.1"  in a map, a bare yes, no, on or off is a boolean
//
// A pointer to a struct is set when its key is present, even with no value. A netip.Addr, a netip.Prefix
// and a resource.Quantity are written as single values, and any holds free-form JSON.
//
// What tags cannot say is in each subject's setDefaults and validate. All defaults are set before
// anything is validated. Both run on specs with errors too, where a value that was refused is zero.
package v1
