package layers

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Rule is how a later layer's value goes over an earlier one's.
type Rule int

const (
	Path   Rule = iota // replaced, and relative to the file that wrote it; a list holds paths
	Struct             // merged by field
	Map                // merged by key; null removes a value that has no shape
	Free               // any YAML: mappings are merged, and all else replaces, null too
	Named              // a list that is merged by its items' keys
	Append             // a list that adds up
	List               // a list that is replaced, and whose items hold paths
)

// Shape is the rules for a value and for all below it. Nil is that of a value that is replaced.
type Shape struct {
	Rule Rule
	// Fields are those of a Struct, and Item is the shape of a Map's values or a list's items.
	Fields map[string]*Shape
	Item   *Shape
	// Key maps each field that tells a Named list's items apart to what makes its spellings alike.
	Key map[string]func(string) string
	// Alternatives lists the fields of a Struct that exclude one another.
	Alternatives []Choice
	// Inside maps a field of a Struct to the one that, while it is on, names the repository that its paths are in.
	Inside map[string]string
}

// Choice is some groups of fields. A layer that gives the first field of one drops the other groups.
type Choice [][]string

// merge returns what over makes of base, which is nil if there is none. It uses up both.
func (s *Shape) merge(base, over *yaml.Node) *yaml.Node {
	if s == nil || s.Rule == Path || s.Rule == List || yamlfile.IsNull(base) {
		return inherit(base, over)
	}
	tag := "!!map"
	if s.Rule == Named || s.Rule == Append {
		tag = "!!seq"
	}
	isWhole := func(node *yaml.Node) bool { return node.ShortTag() == tag && node.Kind != yaml.ScalarNode }
	switch {
	case s.Rule == Free && (!isWhole(base) || !isWhole(over)):
		return inherit(base, over)
	// A key whose lines are all commented out must not delete what it inherits.
	case !isWhole(base), yamlfile.IsNull(over):
		return base
	case !isWhole(over):
	case s.Rule == Append && slices.ContainsFunc(over.Content, isInherit):
		inherit(base, over)
	case s.Rule == Append:
		over.Content = append(base.Content, over.Content...)
	case s.Rule == Named:
		over.Content = s.mergeItems(base.Content, over.Content)
	default:
		for _, choice := range s.Alternatives {
			choice.dropOthers(base, over)
		}
		over.Content = s.mergeEntries(base.Content, over.Content)
	}
	return over
}

// inherit puts the items of the earlier list, if there is one, in the place of a list's $inherit.
func inherit(base, over *yaml.Node) *yaml.Node {
	if i := slices.IndexFunc(over.Content, isInherit); i >= 0 && over.Kind == yaml.SequenceNode {
		if base != nil && base.Kind == yaml.SequenceNode {
			over.Content = slices.Insert(over.Content, i, base.Content...)
		}
		over.Content = slices.DeleteFunc(over.Content, isInherit)
	}
	return over
}

// isInherit leaves as text what is tagged !!str, or came from a variable.
func isInherit(item *yaml.Node) bool {
	return item.Value == "$inherit" && item.Style&yaml.TaggedStyle == 0 && item.LineComment == ""
}

// mergeEntries and mergeItems merge into each earlier one once, so what one layer has twice is still a duplicate.
func (s *Shape) mergeEntries(base, over []*yaml.Node) []*yaml.Node {
	earlier := make(map[string]int, len(base)/2)
	for i := 0; i < len(base); i += 2 {
		earlier[base[i].Value] = i
	}
	for entry := range slices.Chunk(over, 2) {
		key, value := entry[0], entry[1]
		i, found := earlier[key.Value]
		delete(earlier, key.Value)
		switch {
		case !found:
			base = append(base, key, value)
		case s.Rule == Map && s.Item == nil && yamlfile.IsNull(value):
			base[i], base[i+1] = nil, nil
		default:
			if base[i+1] = s.under(key.Value).merge(base[i+1], value); base[i+1] == value {
				base[i] = key
			}
		}
	}
	return slices.DeleteFunc(base, func(node *yaml.Node) bool { return node == nil })
}

func (s *Shape) under(key string) *Shape {
	if s.Rule == Struct {
		return s.Fields[key]
	}
	return s.Item
}

func (s *Shape) mergeItems(base, over []*yaml.Node) []*yaml.Node {
	fields := s.keyFields()
	keyOf := func(item *yaml.Node) (key string) {
		for _, name := range fields {
			value := yamlfile.Find(item, name)
			if !isGiven(value) {
				return ""
			}
			key += strconv.Quote(s.Key[name](value.Value))
		}
		return key
	}
	earlier := make(map[string]int, len(base))
	for i, item := range base {
		earlier[keyOf(item)] = i
	}
	for _, item := range over {
		key := keyOf(item)
		if i, found := earlier[key]; found && key != "" {
			base[i] = s.Item.merge(base[i], item)
		} else {
			base = append(base, item)
		}
		delete(earlier, key)
	}
	return base
}

func (s *Shape) keyFields() []string { return slices.Sorted(maps.Keys(s.Key)) }

func (c Choice) dropOthers(base, over *yaml.Node) {
	chosen := slices.IndexFunc(c, func(group []string) bool { return !yamlfile.IsNull(yamlfile.Find(over, group[0])) })
	for g, group := range c {
		for _, name := range group {
			if i := yamlfile.IndexOf(base, name); i >= 0 && chosen >= 0 && g != chosen {
				base.Content = slices.Delete(base.Content, i, i+2)
			}
		}
	}
}

// rebase makes each path start from the folder of the last layer, instead of that of the layer that wrote it.
func (s *Stack) rebase(shape *Shape, node *yaml.Node) {
	switch {
	case shape == nil:
	case shape.Rule == Path && isGiven(node):
		from := s.dirs[field.PlaceOf(node.Line)]
		if from == s.in.Dir || filepath.IsAbs(node.Value) || strings.Contains(node.Value, "://") {
			return
		}
		node.Value, _ = filepath.Rel(s.in.Dir, filepath.Join(from, node.Value)) // both are absolute
		if node.Style&yaml.TaggedStyle == 0 {
			node.Tag = "!!str"
		}
	case shape.Rule == Path:
		for _, item := range node.Content {
			s.rebase(shape, item)
		}
	case shape.Rule == Named, shape.Rule == List:
		for _, item := range node.Content {
			s.rebase(shape.Item, item)
		}
	case shape.Rule == Struct && node.Kind == yaml.MappingNode:
		for entry := range slices.Chunk(node.Content, 2) {
			key, isInside := shape.Inside[entry[0].Value]
			if repository := yamlfile.Find(node, key); !isInside || repository == nil || isDisabled(repository) {
				s.rebase(shape.Fields[entry[0].Value], entry[1])
			}
		}
	}
}

// dropDisabled removes the named items that say enabled: false. It comes last, so a later layer can turn one on again.
func (d *Document) dropDisabled(s *Shape, node *yaml.Node, path string) {
	switch {
	case s == nil:
	case s.Rule == Struct && node.Kind == yaml.MappingNode:
		for entry := range slices.Chunk(node.Content, 2) {
			if shape := s.Fields[entry[0].Value]; shape != nil {
				d.dropDisabled(shape, entry[1], strings.TrimPrefix(path+"."+entry[0].Value, "."))
			}
		}
	case s.Rule == Named && node.Kind == yaml.SequenceNode:
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool {
			if !isDisabled(item) {
				d.dropDisabled(s.Item, item, path)
				return false
			}
			if len(item.Content) <= 2*(len(s.Key)+1) { // a misspelt name would leave on what was meant to go
				d.problemf(item.Line, path,
					"this turns off an entry that no earlier layer has: correct its %s, or remove it",
					strings.Join(s.keyFields(), " and "))
			}
			return true
		})
	}
}

func isDisabled(item *yaml.Node) bool {
	enabled := yamlfile.Find(item, "enabled")
	if enabled == nil {
		return false
	}
	on, isBool := yamlfile.Bool(enabled)
	return isBool && !on
}
