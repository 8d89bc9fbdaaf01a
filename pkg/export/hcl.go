package export

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// expression is HCL source of our own making. Every other string is text, and is quoted.
type expression string

// hclValue spells a JSON value in HCL. Indentation is left to the formatter.
func hclValue(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return hclString(value)
	case map[string]any:
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(value)) {
			lines = append(lines, hclKey(key)+" = "+hclValue(value[key]))
		}
		return enclose("{", lines, "}")
	case []any:
		var lines []string
		for _, item := range value {
			lines = append(lines, hclValue(item)+",")
		}
		return enclose("[", lines, "]")
	default: // an expression, a number or a boolean
		return fmt.Sprint(value)
	}
}

func enclose(open string, lines []string, end string) string {
	if len(lines) == 0 {
		return open + end
	}
	return open + "\n" + strings.Join(lines, "\n") + "\n" + end
}

// doubledSigil matches a run such as "$${", for which HCL's doubling escape is ambiguous.
var doubledSigil = regexp.MustCompile(`[$%]{3,}\{`)

func hclString(text string) string {
	quoted := string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
	return doubledSigil.ReplaceAllStringFunc(quoted, func(run string) string {
		const escaped = len("$${")
		return strings.NewReplacer("$", `\u0024`, "%", `\u0025`).Replace(run[:len(run)-escaped]) +
			run[len(run)-escaped:]
	})
}

var bareKey = regexp.MustCompile(`^[A-Za-z]\w*$`)

func hclKey(key string) string {
	if bareKey.MatchString(key) && key != "for" { // which would start a loop
		return key
	}
	return hclString(key)
}

var notInName = regexp.MustCompile(`[^a-z0-9-]+`)

// namer gives out Terraform names that read like the addresses that they are made from.
type namer map[string]bool

// name adds a digest where two addresses would read alike.
func (n namer) name(address string) string {
	name := readable(address)
	for n[name] {
		name += digest(address)
	}
	n[name] = true
	return name
}

// valueName depends on its arguments alone, so no other record can come to bear it.
func valueName(address, value string) string {
	const longest = 40
	return readable(address+"/"+value[:min(len(value), longest)]) + digest(address+"/"+value)
}

func readable(address string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(strings.ReplaceAll(address, "*", "wildcard")), "_"),
		"_")
	if name == "" || name[0] < 'a' {
		return "_" + name
	}
	return name
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("_%x", sum[:4])
}
