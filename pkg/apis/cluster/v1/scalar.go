package v1

import (
	"encoding"
	"encoding/json"
	"math"
	"net/netip"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/clusterctl/clusterctl/pkg/yamlfile"
)

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}

const unknownTag = "YAML tags are not supported: put quotes around text that starts with !"

func isKnownTag(node *yaml.Node) bool {
	switch node.ShortTag() {
	case "!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge":
		return true
	}
	return false
}

// checkTag refuses tags such as !include or !secret, whose value would otherwise be taken as plain text.
func checkTag(at field, node *yaml.Node) bool {
	if !isKnownTag(node) {
		at.refuse("%s", unknownTag)
	}
	return isKnownTag(node)
}

func checkScalar(at field, node *yaml.Node) bool {
	switch node.Kind {
	case yaml.MappingNode:
		at.refuse(`must be a single value, not a mapping: put quotes around text that holds ": " or braces, or ends in a colon`)
	case yaml.SequenceNode:
		at.refuse("must be a single value, not a list: remove the brackets or the dash")
	default:
		return true
	}
	return false
}

func choicesOf(tag reflect.StructTag) []string {
	return strings.FieldsFunc(tag.Get("enum"), func(r rune) bool { return r == ',' })
}

func decodeScalar(at field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if !checkScalar(at, node) {
		return
	}
	switch {
	case out.Kind() == reflect.String:
		out.SetString(choose(at, node.Value, choicesOf(tag)))
	case out.Kind() == reflect.Bool:
		value, ok := yamlfile.Bool(node)
		if !ok {
			at.refuse("%q is not a truth value: write true or false", node.Value)
		}
		out.SetBool(value)
	case out.CanFloat():
		value, err := strconv.ParseFloat(node.Value, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			at.refuse("%q is not a number: write one like 2 or 0.5", node.Value)
		} else if inRange(at, value, tag, -math.MaxFloat32, math.MaxFloat32) {
			out.SetFloat(value)
		}
	default:
		decodeInteger(at, node.Value, out, tag)
	}
}

// choose returns the choice that text spells. With no choices, any text will do.
func choose(at field, text string, choices []string) string {
	if len(choices) == 0 {
		return text
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, text) {
			return choice
		}
	}
	at.refuse("unknown value %q: %s", text, suggest(text, choices))
	return ""
}

// decodeInteger reads decimal digits only: 0300 is three hundred, not octal.
func decodeInteger(at field, text string, out reflect.Value, tag reflect.StructTag) {
	digits := strings.TrimLeft(text, "+-")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(digits, "0123456789") != "" {
		at.refuse("%q is not a whole number: write digits only, without a unit", text)
		return
	}
	bits := min(out.Type().Bits(), 53) // what JSON, and the float above, hold exactly
	if out.CanUint() {
		if inRange(at, value, tag, 0, math.Exp2(float64(bits))-1) {
			out.SetUint(uint64(value))
		}
	} else if limit := math.Exp2(float64(bits - 1)); inRange(at, value, tag, -limit, limit-1) {
		out.SetInt(int64(value))
	}
}

// inRange checks a number against its min and max tags or, without those, its type's limits.
func inRange(at field, value float64, tag reflect.StructTag, least, most float64) bool {
	if limit, err := strconv.ParseFloat(tag.Get("min"), 64); err == nil {
		least = limit
	}
	if limit, err := strconv.ParseFloat(tag.Get("max"), 64); err == nil {
		most = limit
	}
	plain := func(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }
	switch {
	case value < least:
		at.refuse("%s is too small: use at least %s", plain(value), plain(least))
	case value > most:
		at.refuse("%s is too large: use at most %s", plain(value), plain(most))
	default:
		return true
	}
	return false
}

func decodeText(at field, node *yaml.Node, out encoding.TextUnmarshaler) {
	if !checkScalar(at, node) {
		return
	}
	err := out.UnmarshalText([]byte(node.Value))
	switch out := out.(type) {
	case *netip.Addr:
		if !out.IsValid() || out.Zone() != "" {
			at.refuse("%q is not an IP address: write one like 192.0.2.10 or 2001:db8::10, without leading zeros", node.Value)
		}
	case *netip.Prefix:
		if !out.IsValid() {
			at.refuse("%q is not an address range: write one like 10.96.0.0/16", node.Value)
		}
	default:
		if err != nil {
			at.refuse("%v", err)
		}
	}
}

func decodeJSON(at field, node *yaml.Node, out json.Unmarshaler) {
	if quantity, ok := out.(*resource.Quantity); ok {
		decodeQuantity(at, node, quantity)
		return
	}
	data, err := json.Marshal(freeForm(at, node))
	if err == nil {
		err = out.UnmarshalJSON(data)
	}
	if err != nil {
		at.refuse("%v", err)
	}
}

func decodeQuantity(at field, node *yaml.Node, out *resource.Quantity) {
	if !checkScalar(at, node) {
		return
	}
	// ParseQuantity computes with an exponent such as 1e-999999999 for minutes.
	_, exponent, _ := strings.Cut(strings.ToLower(node.Value), "e")
	if len(exponent) <= 3 && len(node.Value) <= 32 {
		if quantity, err := resource.ParseQuantity(node.Value); err == nil {
			*out = quantity
			return
		}
	}
	at.refuse("%q is not a quantity: write one like 100m, 2 or 170Mi", node.Value)
}

// freeForm returns the JSON value of a node. With no type to go by, YAML's own rules hold.
func freeForm(at field, node *yaml.Node) any {
	if at.problems.full() || !checkTag(at, node) {
		return nil
	}
	if len(at.path) > 4*maxKey {
		at.root().errorAt(node.Line, "the path to this value is longer than the limit of %d bytes: nest it less deeply", 4*maxKey)
		return nil
	}
	switch node.Kind {
	case yaml.MappingNode:
		object := map[string]any{}
		for key, value := range entries(at, node, at.key) {
			object[key] = freeForm(at.key(key), value)
		}
		return object
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			at.index(i).place(item)
			list[i] = freeForm(at.index(i), item)
		}
		return list
	default:
		return freeScalar(at, node)
	}
}

func freeScalar(at field, node *yaml.Node) any {
	var (
		truth   bool
		integer int64
		number  float64
	)
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool" && node.Decode(&truth) == nil:
		return truth
	case tag == "!!int" && node.Decode(&integer) == nil:
		return integer
	case tag == "!!float" && node.Decode(&number) == nil && !math.IsNaN(number) && !math.IsInf(number, 0):
		return number
	case tag == "!!bool" || tag == "!!int" || tag == "!!float":
		at.refuse("%q has no JSON value: put it in quotes if it is text", node.Value)
	}
	return node.Value
}
