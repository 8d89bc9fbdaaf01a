package importer

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These limits end references that refer to themselves, or that double at each step.
const (
	maxLookups  = 5000
	maxExpanded = 4096
)

var (
	// reference matches one that has no other inside it.
	reference  = regexp.MustCompile(`\$\{([^${}]*)\}`)
	secretName = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|(^|[_:-])key$`)
)

// references resolves reclass's ${a:b}, a path from the top of the parameters. Only what an importer
// reads is resolved, so nobody is asked for a password that the spec has no use for.
type references struct {
	root    value
	lookups int
	missing map[string]bool
}

// paramFor returns the key by which --param sets a reference.
func paramFor(name string) string { return strings.TrimPrefix(name, "_param:") }

func (r *references) given(name string) (string, bool) {
	if text, found := r.root.c.param(name); found {
		return text, true
	}
	return r.root.c.param(paramFor(name))
}

func (r *references) lookup(name string) value {
	r.lookups++
	return r.root.peek(strings.Split(name, ":")...)
}

// follow replaces a value that is nothing but a reference to a mapping or a list by that.
func (r *references) follow(v value) value {
	if r == nil {
		return v
	}
	for target := v; target.is(yaml.ScalarNode) && r.lookups < maxLookups; {
		match := reference.FindStringSubmatch(target.node().Value)
		if match == nil || match[0] != target.node().Value || secretName.MatchString(match[1]) {
			break
		}
		if target = r.lookup(match[1]); target.exists() && !target.is(yaml.ScalarNode) {
			v.file, v.line, v.layers = target.file, target.line, target.layers
		}
	}
	return v
}

// expand replaces the references in the text of v. It returns "" after an error.
func (r *references) expand(v value, text string) string {
	for r != nil {
		match := reference.FindStringSubmatchIndex(text)
		if match == nil {
			break
		}
		name := text[match[2]:match[3]]
		replacement, isGiven := r.given(name)
		switch target := r.lookup(name); {
		case r.lookups > maxLookups || len(text) > maxExpanded:
			v.fail("its references have no end: look for one that refers to itself")
			return ""
		case isGiven:
		case secretName.MatchString(name):
			v.fail("refers to ${%s}, which may be a secret and would be printed: if it is not, give it with "+
				"--param %s=VALUE", name, paramFor(name))
			return ""
		case target.is(yaml.ScalarNode):
			replacement = target.node().Value
		case r.missing[name]: // said once already
			return ""
		default:
			r.missing[name] = true
			v.fail("${%s} is not defined: give it with --param %s=VALUE, or add the file that defines it",
				name, paramFor(name))
			return ""
		}
		text = text[:match[0]] + replacement + text[match[1]:]
	}
	return text
}
