package layers

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// The limits count all layers together, and each use of an alias. Variables may add as much again.
const (
	maxLayers = 100
	maxValues = 500_000
	maxText   = 16 << 20
)

// Disk gives the files that a spec extends, by their absolute paths.
type Disk interface {
	EvalSymlinks(dir string) (string, error)
	// ReadFile may stop once it has read more than [yamlfile.MaxBytes].
	ReadFile(path string) ([]byte, error)
}

type layer struct {
	name, dir  string
	root, vars *yaml.Node // root is without extends and vars
}

func (l layer) path() string { return filepath.Join(l.dir, filepath.Base(l.name)) }

// stack puts the layers in order. One that several extend is taken once, where it first comes.
type stack struct {
	*Document
	size
	disk   Disk
	parse  func(name string, data []byte) (*yaml.Node, error)
	layers []layer
	trail  []layer // those that wait for what they extend
	seen   map[string]bool
}

type size struct{ values, text int }

func (s *size) add(node *yaml.Node) { s.values, s.text = s.values+1, s.text+len(node.Value) }

func (s *size) exceeded() bool { return s.values > maxValues || s.text > maxText }

// copy gives each use of an alias nodes of its own, since merging changes them.
func (s *stack) copy(node *yaml.Node, file string) *yaml.Node {
	offset := s.Files.Add(file)
	return clone(node, func(copied *yaml.Node) {
		s.add(copied)
		copied.Line += offset
	})
}

func (s *stack) push(l layer, root *yaml.Node) error {
	l.root = s.copy(root, l.name)
	s.seen[l.path()], s.trail = true, append(s.trail, l)
	extends := s.take(l.root, "extends")
	l.vars = s.take(l.root, "vars")
	switch {
	case yamlfile.IsNull(extends):
	case extends.Kind != yaml.SequenceNode:
		s.problemf(extends.Line, "extends", "must be a list of files: write it like [base.yaml]")
	default:
		for i, item := range extends.Content {
			if err := s.extend(l, item, "extends["+strconv.Itoa(i)+"]"); err != nil {
				return err
			}
		}
	}
	s.layers, s.trail = append(s.layers, l), s.trail[:len(s.trail)-1]
	return nil
}

// take removes a key that is about layers from the top of one, and returns its value.
func (s *stack) take(root *yaml.Node, key string) (value *yaml.Node) {
	for i := yamlfile.IndexOf(root, key); i >= 0; i = yamlfile.IndexOf(root, key) {
		if value != nil {
			s.problemf(root.Content[i].Line, key, "duplicate key: keep one of them")
			break
		}
		value, s.layered = root.Content[i+1], true
		root.Content = slices.Delete(root.Content, i, i+2)
	}
	return value
}

func (s *stack) extend(from layer, item *yaml.Node, at string) error {
	refuse := func(format string, args ...any) error {
		s.problemf(item.Line, at, format, args...)
		return nil
	}
	switch {
	case !isGiven(item) || item.Style&yaml.TaggedStyle != 0:
		return refuse("must be the path of a file")
	case strings.Contains(item.Value, "://"):
		return refuse("is a URL: check the file in, and give its path")
	case strings.Contains(item.Value, prefix):
		return refuse("cannot use a variable, since the layers are what sets those: write the path out")
	case from.dir == "" || s.disk == nil:
		return refuse("no other file is read here: load the spec from its own file")
	}
	next, path := layer{name: item.Value}, item.Value
	if !filepath.IsAbs(path) {
		// Join would resolve .. before the links.
		next.name, path = filepath.Join(filepath.Dir(from.name), path), from.dir+"/"+path
	}
	dir, _ := filepath.Split(path)
	dir, err := s.disk.EvalSymlinks(dir)
	next.dir = dir
	switch start := slices.IndexFunc(s.trail, func(l layer) bool { return l.path() == next.path() }); {
	case err != nil:
	case start >= 0:
		var names []string
		for _, l := range s.trail[start:] {
			names = append(names, l.name)
		}
		return refuse("the layers form a cycle: %s -> %s: remove one of these", strings.Join(names, " -> "), names[0])
	case s.seen[next.path()]:
		return nil
	case len(s.Files) == maxLayers:
		return refuse("a spec has at most %d layers: join some", maxLayers)
	case s.exceeded():
		return refuse("the layers are past the limit of %d values or %d MiB in all, counting each use of an "+
			"alias: use fewer", maxValues, maxText>>20)
	}
	data, err := s.disk.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return refuse("%s does not exist: a layer's path starts from the folder of the file that names it", next.name)
	} else if err != nil {
		return refuse("%s cannot be read: %v", next.name, err)
	}
	root, err := s.parse(next.name, data)
	if err != nil {
		return err
	}
	return s.push(next, root)
}
