package reader

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Substitute replaces variables in a parsed document, as [v1.Cluster.Substitution] describes.
type Substitute func(root *yaml.Node) (added int, err error)

// referenceError is a reference that cannot be replaced. Its message may quote the name between the braces.
type referenceError struct{ source, message string }

func (e referenceError) Error() string { return e.source + ": " + e.message }

// HideReference leaves the name out of an error about a reference if the masked copy has no error, because that name is
// then part of a decrypted value.
func HideReference(err, masked error) error {
	if reference, ok := errors.AsType[referenceError](err); ok && masked == nil {
		return referenceError{reference.source,
			"a decrypted value holds a reference that is not replaced: define its variable and set `substitute` on " +
				"the addon or, if it is only text, write $$ for its $"}
	}
	return err
}

// parse returns a document's values, with its variables replaced and within the limits.
func (r *Reader) parse(doc document, values int) ([]*yaml.Node, error) {
	roots, err := doc.parse(values)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(roots) && doc.substitute != nil; i++ {
		keepText(roots[i])
		encode := doc.decodeSecret(roots[i])
		added, err := doc.substitute(roots[i])
		encode()
		if mistake, ok := errors.AsType[v1.FieldError](err); ok {
			return nil, referenceError{
				doc.source(mistake.Line), strings.TrimPrefix(mistake.Path+": "+mistake.Message, ": "),
			}
		}
		if r.bytes.Add(int64(added)) > maxBytes {
			return nil, doc.errorf(1,
				"with their variables replaced, the manifests are past %d MiB in all, which is the limit", maxBytes>>20)
		}
	}
	return roots, r.checkSize(doc, roots)
}

// decodeSecret lets variables reach the values that a secretGenerator has encoded. It returns the function that encodes
// them again.
func (d document) decodeSecret(root *yaml.Node) (encode func()) {
	var decoded []*yaml.Node
	if data := yamlfile.Field(root, "data"); d.generated && data.Kind == yaml.MappingNode &&
		yamlfile.Field(root, "kind").Value == "Secret" {
		for entry := range slices.Chunk(data.Content, 2) {
			if text, err := base64.StdEncoding.DecodeString(entry[1].Value); err == nil && utf8.Valid(text) &&
				bytes.Contains(text, []byte("${vars.")) {
				entry[1].Value, entry[1].Style, decoded = string(text), yaml.TaggedStyle, append(decoded, entry[1])
			}
		}
	}
	return func() {
		for _, node := range decoded {
			node.Value = base64.StdEncoding.EncodeToString([]byte(node.Value))
		}
	}
}

// keepText tags the values that Kubernetes takes only as text, so that a variable that is a number is text there.
func keepText(node *yaml.Node) {
	tag := func(values ...*yaml.Node) {
		for _, value := range values {
			if value.Tag == "!!str" && strings.HasPrefix(value.Value, "${") {
				value.Style |= yaml.TaggedStyle
			}
		}
	}
	holds := func(key string) bool { return yamlfile.Find(node, key) != nil }
	for i, child := range node.Content {
		keepText(child)
		if node.Kind != yaml.MappingNode || i%2 == 0 {
			continue
		}
		switch key := node.Content[i-1].Value; {
		case key == "metadata":
			for _, field := range []string{"labels", "annotations"} {
				tag(yamlfile.Field(child, field).Content...)
			}
		case (key == "data" || key == "stringData") && slices.Contains([]string{
			"ConfigMap", "Secret",
		}, yamlfile.Field(node, "kind").Value),
			(key == "args" || key == "command") && holds("image"), key == "matchLabels", key == "nodeSelector":
			tag(child.Content...)
		case key == "env" && holds("image"):
			for _, variable := range child.Content {
				tag(yamlfile.Field(variable, "value"))
			}
		}
	}
}

// SubstituteValues returns a chart's values file with its variables replaced, as documents of JSON.
func (r *Reader) SubstituteValues(at Path, data []byte) ([]byte, error) {
	text, err := asUTF8(at, data)
	if err != nil || at.Substitute == nil || !mayHoldVariables(text) {
		return data, err
	}
	changed := false
	substitute := func(root *yaml.Node) (int, error) {
		added, err := at.Substitute(root)
		changed = changed || added > 0
		return added, err
	}
	var out bytes.Buffer
	for doc := range split(at.Shown, text) {
		doc.substitute, doc.rendered = substitute, true // as for Helm, the last of two equal keys wins
		roots, err := r.parse(doc, doc.countValues())
		if err != nil {
			return nil, err
		}
		for _, root := range roots {
			value, err := doc.value(root)
			if err == nil {
				out.WriteString("---\n")
				err = json.NewEncoder(&out).Encode(value)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	if !changed {
		return data, nil
	}
	return out.Bytes(), nil
}

// mayHoldVariables also counts an escape, which may spell a $.
func mayHoldVariables(text []byte) bool { return bytes.ContainsAny(text, `$\`) }
