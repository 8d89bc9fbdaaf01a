package encrypted

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// makeStandIn starts from the encrypted text, so nothing secret can slip through.
func (f *File) makeStandIn(format sops.Format, encrypted []byte) error {
	if format == sops.Dotenv || format == sops.INI {
		lineMetadata := regexp.MustCompile(`(?m)^sops_.*\n?|(?s:^\[sops\]\r?\n.*)`)
		f.StandIn = sops.Value().ReplaceAllFunc(lineMetadata.ReplaceAll(encrypted, nil), func(value []byte) []byte {
			return []byte(f.standIn(string(value), "").Value)
		})
		return nil
	}
	documents, err := yamlfile.Documents(encrypted)
	if err != nil {
		return err
	}
	if format == sops.Binary {
		f.StandIn, f.Opaque = []byte(f.standIn(yamlfile.Field(documents[0], "data").Value, "").Value), true
		return nil
	}
	plain, _ := yamlfile.Documents(f.Plain) // whoever uses it says what is wrong with it
	f.lines = map[int]int{}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	for i, document := range documents {
		if document.Kind == yaml.MappingNode {
			document.Content = slices.Concat(slices.DeleteFunc(slices.Collect(slices.Chunk(document.Content, 2)),
				func(pair []*yaml.Node) bool { return pair[0].Value == "sops" })...)
		}
		if f.keyless != nil {
			f.keyless.identify(document, i)
		}
		f.keepIdentity(document, at(plain, i))
		f.replace(document, at(plain, i))
		if err := encoder.Encode(document); err != nil {
			return err
		}
	}
	err = encoder.Close()
	f.StandIn = text.Bytes()
	return err
}

func at(nodes []*yaml.Node, i int) *yaml.Node {
	if i < len(nodes) {
		return nodes[i]
	}
	return &yaml.Node{}
}

// keepIdentity decrypts what says which object a document is, or which ones a List holds.
func (f *File) keepIdentity(document, plain *yaml.Node) {
	if yamlfile.Field(document, "apiVersion").IsZero() || yamlfile.Field(document, "kind").IsZero() {
		return
	}
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		node, value := yamlfile.Field(document, path...), yamlfile.Field(plain, path...)
		if !sops.IsValue(node.Value) {
			continue
		}
		if f.Opaque = f.Opaque || value.IsZero(); !value.IsZero() {
			node.Tag, node.Value = value.Tag, value.Value
		}
	}
	if kind := yamlfile.Field(document, "kind").Value; strings.HasSuffix(kind, "List") {
		for i, item := range yamlfile.Field(document, "items").Content {
			f.keepIdentity(item, at(yamlfile.Field(plain, "items").Content, i))
		}
	}
}

// replace puts stand-ins in an encrypted tree. Beside it goes the decrypted one, in which the same value has the same
// place.
func (f *File) replace(node, plain *yaml.Node) {
	if f.lines[plain.Line] == 0 {
		f.lines[plain.Line] = node.Line
	}
	if sops.IsValue(node.Value) {
		*node = *f.standIn(node.Value, plain.Value)
	}
	if node.Kind == yaml.SequenceNode { // an encrypted comment is stored as an item
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool {
			return strings.HasSuffix(item.Value, ",type:comment]")
		})
	}
	for i, child := range node.Content {
		f.replace(child, at(plain.Content, i))
	}
}

// standIn returns a value of an encrypted one's type, other than the real one.
func (f *File) standIn(encrypted, actual string) *yaml.Node {
	match := sops.Value().FindStringSubmatch(encrypted)
	if match == nil {
		return sops.StandIn("!!str", 0, actual)
	}
	value := sops.StandIn("!!"+match[2], len(strings.TrimRight(match[1], "="))*3/4, actual)
	if f.keyless != nil {
		return f.keyless.value(encrypted, value)
	}
	return value
}
