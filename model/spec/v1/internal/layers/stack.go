package layers

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// The limits count all layers together, and each use of an alias. Variables may add as much again.
const (
	maxLayers = 1000
	maxValues = 500_000
	maxText   = 16 << 20
)

type layer struct {
	name, dir  string
	root, vars *yaml.Node // root is without extends, varsFrom and vars
	varsFrom   []int      // places in Stack.varFiles
}

func (l layer) path() string { return filepath.Join(l.dir, filepath.Base(l.name)) }

// Stack is the layers in order, with the files of their variables. A layer that several extend is taken once, where it
// first comes.
type Stack struct {
	report
	size
	in     Input
	layers []layer
	dirs   map[int]string // the layers' folders, by their places in Files
	// varFiles holds those of the layers, and then from firstOfRun on those that the run was given.
	varFiles   []varFile
	firstOfRun int
	outerVars  *yaml.Node
	layered    bool      // references are replaced, as they are not in a lone file without variables
	used       *sync.Map // the names of the variables that any document of the stack has used

	trail []layer // those that wait for what they extend
	seen  map[string]bool
}

type size struct{ values, text int }

func (s *size) add(node *yaml.Node) { s.values, s.text = s.values+1, s.text+len(node.Value) }

func (s *size) exceeded() bool { return s.values > maxValues || s.text > maxText }

// Read reads all files that go into the document, and decrypts none. Its error is that of a file that cannot be parsed.
// It changes none of the input's nodes.
func Read(in Input) (*Stack, error) {
	s := &Stack{in: in, dirs: map[int]string{}, used: &sync.Map{}, seen: map[string]bool{}}
	if err := s.push(layer{name: in.Name, dir: in.Dir}, in.Root); err != nil {
		return nil, err
	}
	if in.OuterVars != nil {
		s.outerVars = s.copy(in.OuterVars, in.OuterName)
	}
	s.firstOfRun = len(s.varFiles)
	for _, file := range in.VarFiles {
		if err := s.addVarFile(varFile{VarFile: file}); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// copy gives each use of an alias nodes of its own, since merging changes them.
func (s *Stack) copy(node *yaml.Node, file string) *yaml.Node {
	offset := s.Files.Add(file)
	return clone(node, func(copied *yaml.Node) {
		s.add(copied)
		copied.Line += offset
	})
}

func (s *Stack) push(l layer, root *yaml.Node) error {
	s.dirs[len(s.Files)] = l.dir
	l.root = s.copy(root, l.name)
	s.seen[l.path()], s.trail = true, append(s.trail, l)
	l.vars = s.take(l.root, "vars")
	for i, item := range s.takeList(l.root, "extends", "[base.yaml]") {
		if err := s.extend(l, item, "extends["+strconv.Itoa(i)+"]"); err != nil {
			return err
		}
	}
	for i, item := range s.takeList(l.root, "varsFrom", "[{file: settings.yaml}]") {
		if file, ok := s.readVarFile(l, item, "varsFrom["+strconv.Itoa(i)+"]"); ok {
			l.varsFrom = append(l.varsFrom, len(s.varFiles))
			if err := s.addVarFile(file); err != nil {
				return err
			}
		}
	}
	s.layers, s.trail = append(s.layers, l), s.trail[:len(s.trail)-1]
	return nil
}

// take removes a key that is about layers from the top of one, and returns its value.
func (s *Stack) take(root *yaml.Node, key string) (value *yaml.Node) {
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

func (s *Stack) takeList(root *yaml.Node, key, example string) []*yaml.Node {
	switch list := s.take(root, key); {
	case yamlfile.IsNull(list):
	case list.Kind != yaml.SequenceNode:
		s.problemf(list.Line, key, "must be a list of files: write it like %s", example)
	default:
		return list.Content
	}
	return nil
}

// checkPath reports whether a layer may name another file in this way.
func (s *Stack) checkPath(from layer, item *yaml.Node, at string) bool {
	switch {
	case !isGiven(item) || item.Style&yaml.TaggedStyle != 0:
		s.problemf(item.Line, at, "must be the path of a file")
	case strings.Contains(item.Value, "://"):
		s.problemf(item.Line, at, "is a URL: check the file in, and give its path")
	case strings.Contains(item.Value, prefix):
		s.problemf(item.Line, at,
			"cannot use a variable, because variables are read from the layers: write the path in full")
	case from.dir == "" || s.in.Files == nil:
		s.problemf(item.Line, at, "other files cannot be read for this spec: load the spec from its own file")
	default:
		return true
	}
	return false
}

func (s *Stack) extend(from layer, item *yaml.Node, at string) error {
	if !s.checkPath(from, item, at) {
		return nil
	}
	names := []string{item.Value}
	_, err := sources.EvalLinks(s.in.Files, from.absolute(item.Value))
	isPattern := err != nil && strings.ContainsAny(item.Value, "*?[")
	if isPattern {
		if names, err = glob(s.in.Files, from, item.Value); err != nil {
			s.problemf(item.Line, at, "%v", err)
		}
	}
	for _, name := range names {
		next, err := from.beside(s.in.Files, name)
		switch start := slices.IndexFunc(s.trail, func(l layer) bool { return l.path() == next.path() }); {
		case err != nil:
		case isPattern && next.path() == from.path(), start < 0 && s.seen[next.path()]:
			continue
		case start >= 0:
			var names []string
			for _, l := range s.trail[start:] {
				names = append(names, l.name)
			}
			s.problemf(item.Line, at, "the layers form a cycle: %s -> %s: remove one of these",
				strings.Join(names, " -> "), names[0])
			return nil
		}
		data, ok := s.readFile(from, name, item.Line, at)
		if !ok {
			return nil
		}
		root, err := s.in.Parse(next.name, data)
		if err == nil {
			err = s.push(next, root)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// absolute does not clean the path, since that would resolve .. before the links.
func (l layer) absolute(written string) string {
	if filepath.IsAbs(written) {
		return written
	}
	return l.dir + "/" + written
}

// beside returns the name and the folder of a file that this layer names.
func (l layer) beside(files fs.FS, written string) (layer, error) {
	next := layer{name: written}
	if !filepath.IsAbs(written) {
		next.name = filepath.Join(filepath.Dir(l.name), written)
	}
	dir, _ := filepath.Split(l.absolute(written))
	dir, err := sources.EvalLinks(files, dir)
	next.dir = filepath.Join("/", dir)
	return next, err
}

// readFile returns the content of a file that a layer names, or notes why there is none.
func (s *Stack) readFile(from layer, written string, line int, at string) (data []byte, ok bool) {
	next, err := from.beside(s.in.Files, written)
	if err == nil {
		data, err = readRegular(s.in.Files, next.path()[1:])
	}
	switch {
	case len(s.Files) >= maxLayers:
		s.problemf(line, at, "a spec has at most %d layers and files of variables: combine some of them", maxLayers)
	case s.exceeded():
		s.problemf(line, at, "the layers are past the limit of %d values or %d MiB in all, counting each use of an "+
			"alias: use fewer", maxValues, maxText>>20)
	case errors.Is(err, fs.ErrNotExist):
		s.problemf(line, at, "%s does not exist: a layer's path is relative to the folder of the file that names it",
			next.name)
	case err != nil:
		s.problemf(line, at, "%s cannot be read: %v", next.name, cmp.Or(errors.Unwrap(err), err))
	default:
		return data, true
	}
	return nil, false
}

func readRegular(files fs.FS, name string) ([]byte, error) {
	// Opening a named pipe would wait for its writer.
	if info, err := fs.Stat(files, name); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, yamlfile.MaxBytes+1))
}
