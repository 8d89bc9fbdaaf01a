package importer

import (
	"bytes"
	"embed"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// draft is the spec so far, in the order in which it is printed.
type draft struct {
	settings []setting
	// flags says, by a field's path, how to mend it from the command line.
	flags map[string]string
}

// setting is one field of the spec. It remembers where it came from, so that what validation
// finds wrong with it is reported at a line that the user can open.
type setting struct {
	path     []string
	content  any // anything that YAML can encode
	from     value
	optional bool
}

// section is the content of a key that is on by being present.
type section struct{}

// set adds a field, unless its content is the zero text, number or list.
func (d *draft) set(from value, content any, path ...string) {
	if list, ok := content.([]string); content != "" && content != 0 && (!ok || len(list) > 0) {
		d.settings = append(d.settings, setting{path: path, content: content, from: from})
	}
}

// setText adds a field that says what the file does.
func (d *draft) setText(from value, path ...string) { d.set(from, from.text(), path...) }

// offer adds a field that is left out, with the reason, if validation refuses it.
func (d *draft) offer(from value, content any, path ...string) {
	d.settings = append(d.settings, setting{path: path, content: content, from: from, optional: true})
}

// addon returns the path of an addon's field.
func addon(path ...string) []string { return append([]string{"spec", "addons"}, path...) }

// validSpec prints the draft without the optional settings that validation refuses.
func (d *draft) validSpec() ([]byte, []error) {
	for {
		spec, err := d.print()
		if err != nil {
			return nil, []error{err}
		}
		cluster, err := v1.Load("the imported spec", spec)
		if err == nil {
			// The builders find what only shows beside an addon's defaults. They need no files: there are no manifests.
			if _, err := model.Build(cluster, embed.FS{}, "."); err != nil {
				return nil, []error{err}
			}
			return spec, nil
		}
		var mistakes interface{ Unwrap() []error }
		if !errors.As(err, &mistakes) {
			return nil, []error{err}
		}
		if errs := d.dropRefused(mistakes.Unwrap()); len(errs) > 0 {
			return nil, errs
		}
	}
}

// dropRefused removes at least one setting, or returns the errors that removing cannot mend.
func (d *draft) dropRefused(mistakes []error) []error {
	var errs []error
	refused := map[int]bool{}
	for _, err := range mistakes {
		mistake, ok := errors.AsType[v1.FieldError](err)
		if !ok {
			return append(errs, err)
		}
		i := d.settingAt(mistake.Path)
		switch {
		case i < 0:
			errs = append(errs, err)
		case !d.settings[i].optional:
			message := d.settings[i].from.say("becomes %s, where %s", mistake.Path, mistake.Message)
			if flag := d.flags[mistake.Path]; flag != "" {
				message += "; " + flag
			}
			errs = append(errs, errors.New(message))
		case !refused[i]:
			d.settings[i].from.leaveOut("as %s it is refused: %s", mistake.Path, mistake.Message)
			refused[i] = true
		}
	}
	for i := range slices.Backward(d.settings) {
		if refused[i] {
			d.settings = slices.Delete(d.settings, i, i+1)
		}
	}
	return errs
}

// settingAt returns the index of the innermost setting around a field path, or -1.
func (d *draft) settingAt(fieldPath string) int {
	dotted := strings.NewReplacer("[", ".", "]", "").Replace(fieldPath) + "."
	best := -1
	for i, s := range d.settings {
		if strings.HasPrefix(dotted, strings.Join(s.path, ".")+".") &&
			(best < 0 || len(s.path) > len(d.settings[best].path)) {
			best = i
		}
	}
	return best
}

func (d *draft) print() ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range d.settings {
		node := root
		for _, key := range s.path {
			node = entry(node, key)
		}
		if ready, isNode := s.content.(*yaml.Node); isNode {
			*node = *ready
		} else if s.content != (section{}) {
			if err := node.Encode(s.content); err != nil {
				return nil, err
			}
			inline(node)
		}
	}
	return encode(root)
}

func encode(document *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(document), encoder.Close())
	return out.Bytes(), err
}

// entry returns the value of a key, which it adds if need be.
func entry(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, node)
	return node
}

// inline puts each list or mapping of plain values on one line.
func inline(node *yaml.Node) {
	isFlat := node.Kind != yaml.ScalarNode
	for _, child := range node.Content {
		inline(child)
		isFlat = isFlat && child.Kind == yaml.ScalarNode
	}
	if isFlat {
		node.Style = yaml.FlowStyle
	}
}

// etcdCluster is an entry of etcdClusters, as it is printed.
type etcdCluster struct {
	Name       string       `yaml:"name"`
	ClientPort int          `yaml:"clientPort,omitempty"`
	TLS        bool         `yaml:"tls,omitempty"`
	Members    []etcdMember `yaml:"members"`
}

type etcdMember struct {
	Name    string `yaml:"name"`
	Address string `yaml:"address"`
}
