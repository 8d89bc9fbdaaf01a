package decode

import (
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

func Describe(node *yaml.Node) string {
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
func checkTag(at field.Field, node *yaml.Node) bool {
	if !isKnownTag(node) {
		at.Refuse("%s", unknownTag)
	}
	return isKnownTag(node)
}

func decodeScalar(at field.Field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	switch node.Kind {
	case yaml.MappingNode:
		at.Refuse(`must be a single value, not a mapping: put quotes around text that holds ": " or braces, or ` +
			`ends in a colon`)
		return
	case yaml.SequenceNode:
		at.Refuse("must be a single value, not a list: remove the brackets or the dash")
		return
	}
	switch target := out.Addr().Interface().(type) {
	case *string:
		text, choices := node.Value, ChoicesOf(tag)
		if truth, isBool := yamlfile.Bool(node); isBool && slices.Contains(choices, "true") {
			text = strconv.FormatBool(truth)
		}
		*target = choose(at, text, choices)
	case *bool:
		var ok bool
		if *target, ok = yamlfile.Bool(node); !ok {
			at.Refuse("%q is not a boolean: write true or false", node.Value)
		}
	case *float64:
		value, err := strconv.ParseFloat(node.Value, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			at.Refuse("%q is not a number: write one like 2 or 0.5", node.Value)
		} else if inRange(at, value, tag, -math.MaxFloat32, math.MaxFloat32) {
			*target = value
		}
	case *netip.Addr:
		if *target, _ = netip.ParseAddr(node.Value); !target.IsValid() || target.Zone() != "" {
			at.Refuse("%q is not an IP address: write one like 192.0.2.10 or 2001:db8::10, without leading zeros",
				node.Value)
		}
	case *netip.Prefix:
		if *target, _ = netip.ParsePrefix(node.Value); !target.IsValid() {
			at.Refuse("%q is not an address range: write one like 10.96.0.0/16", node.Value)
		}
	case *resource.Quantity:
		decodeQuantity(at, node.Value, target)
	default:
		decodeInteger(at, node.Value, out, tag)
	}
}

// choose returns the choice that text spells. With no choices, any text will do.
func choose(at field.Field, text string, choices []string) string {
	if len(choices) == 0 {
		return text
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, text) {
			return choice
		}
	}
	at.Refuse("unknown value %q: %s", text, suggest.Remedy(text, choices))
	return ""
}

// decodeInteger reads decimal digits only: 0300 is three hundred, not octal.
func decodeInteger(at field.Field, text string, out reflect.Value, tag reflect.StructTag) {
	digits := strings.TrimLeft(text, "+-")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(digits, "0123456789") != "" {
		at.Refuse("%q is not a whole number: write digits only, without a unit", text)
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
func inRange(at field.Field, value float64, tag reflect.StructTag, least, most float64) bool {
	if limit, err := strconv.ParseFloat(tag.Get("min"), 64); err == nil {
		least = limit
	}
	if limit, err := strconv.ParseFloat(tag.Get("max"), 64); err == nil {
		most = limit
	}
	plain := func(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }
	switch {
	case value < least:
		at.Refuse("%s is too small: use at least %s", plain(value), plain(least))
	case value > most:
		at.Refuse("%s is too large: use at most %s", plain(value), plain(most))
	default:
		return true
	}
	return false
}

func decodeQuantity(at field.Field, text string, out *resource.Quantity) {
	// ParseQuantity computes with an exponent such as 1e-999999999 for minutes.
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(exponent) <= 3 && len(text) <= 32 {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			*out = quantity
			return
		}
	}
	at.Refuse("%q is not a quantity: write one like 100m, 2 or 170Mi", text)
}
