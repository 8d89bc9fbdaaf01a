package v1

import _ "embed"

//go:embed schema.json
var schema string

// JSONSchema returns the JSON Schema of a spec, a layer or a fleet, for editors. It knows each field's type and range;
// only [Load] knows the rules that tie fields together.
func JSONSchema() string { return schema }
