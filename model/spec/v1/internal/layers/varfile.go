package layers

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// VarFile is a file of variables.
type VarFile struct {
	Name string
	Data []byte
	// Sensitive makes all of its values sensitive, and not only those that are encrypted.
	Sensitive bool
}

type varFile struct {
	VarFile
	terraform, encrypted bool
	offset               int // what makes its lines positions
	// plain and masked map names to values. They differ in just the values that are marked as sensitive.
	plain, masked *yaml.Node
}

func (s *Stack) readVarFile(from layer, item *yaml.Node, at string) (file varFile, ok bool) {
	if item.Kind != yaml.MappingNode || len(item.Content) != 2 ||
		item.Content[0].Value != "file" && item.Content[0].Value != "terraformOutputs" {
		s.problemf(item.Line, at, "must name one file: write {file: PATH} or {terraformOutputs: PATH}")
		return file, false
	}
	key, written := item.Content[0].Value, item.Content[1]
	if !s.checkPath(from, written, at+"."+key) {
		return file, false
	}
	beside, _ := from.beside(s.in.Files, written.Value) // readFile reports this error
	file.Name, file.terraform = beside.name, key == "terraformOutputs"
	file.Data, ok = s.readFile(from, written.Value, written.Line, at+"."+key)
	return file, ok
}

func (s *Stack) addVarFile(file varFile) error {
	file.offset, s.layered = s.Files.Add(file.Name), true
	if err := file.parse(encrypted.WithoutKey); err != nil {
		return err
	}
	yamlfile.Each(file.plain, s.add)
	s.varFiles = append(s.varFiles, file)
	return nil
}

// HasSecrets reports whether any variable is sensitive.
func (s *Stack) HasSecrets() bool {
	return slices.ContainsFunc(s.varFiles, func(file varFile) bool { return holdsSensitive(file.plain) })
}

// Decrypt returns a copy of the stack that has the values of its encrypted files. Where the decrypter goes on without a
// key, the stand-ins stay, and unchecked is set.
func (s *Stack) Decrypt(with encrypted.Decrypter) (_ *Stack, unchecked bool, _ error) {
	out := *s
	out.varFiles = slices.Clone(s.varFiles)
	for i, file := range s.varFiles {
		if !file.encrypted {
			continue
		}
		if err := out.varFiles[i].parse(func(name string, data []byte) (encrypted.File, error) {
			content, err := with.Open(name, data)
			if err == nil && content.Unchecked {
				unchecked = true
				return encrypted.WithoutKey(name, data)
			}
			return content, err
		}); err != nil {
			return nil, false, err
		}
	}
	return &out, unchecked, nil
}

func (f *varFile) parse(open func(name string, data []byte) (encrypted.File, error)) error {
	content, err := open(f.Name, f.Data)
	if err != nil {
		return fmt.Errorf("%s %w", f.Name, err)
	}
	var versions [2]*yaml.Node
	for i, text := range [][]byte{content.Plain, content.StandIn} {
		documents, err := yamlfile.Parse(f.Name, text)
		if len(documents) > 1 { // Sops turns an empty document into {}.
			documents = slices.DeleteFunc(documents, func(d *yaml.Node) bool {
				return d.Value == "" && len(d.Content) == 0
			})
		}
		switch {
		case err != nil:
			return err
		case len(documents) == 0 || f.terraform && len(documents[0].Content) == 0:
			return fmt.Errorf("%s is empty, perhaps because the command that wrote it failed: restore it, or stop "+
				"using it for variables", f.Name)
		case len(documents) > 1 || documents[0].Kind != yaml.MappingNode:
			return fmt.Errorf("%s must hold one YAML or JSON mapping of variables: write NAME: VALUE on each line",
				f.Name)
		}
		versions[i] = clone(documents[0], func(copied *yaml.Node) {
			copied.Line = f.offset + content.Line(copied.Line)
		})
	}
	f.encrypted, f.plain, f.masked = content.Encrypted, versions[0], versions[1]
	markSensitive(f.plain, f.masked, false)
	switch {
	case f.terraform:
		err = f.takeOutputs()
	case yamlfile.Find(f.plain, "apiVersion") != nil && yamlfile.Find(f.plain, "kind") != nil &&
		yamlfile.Find(f.plain, "metadata", "name") != nil:
		err = f.takeData()
	}
	if err != nil {
		return fmt.Errorf("%s %w", f.Name, err)
	}
	markSensitive(f.plain, f.masked, f.Sensitive)
	return nil
}

// takeOutputs keeps the values of what `terraform output -json` printed. They are data, so they hold no references.
func (f *varFile) takeOutputs() error {
	for i := 1; i < len(f.plain.Content); i += 2 {
		value, flag := yamlfile.Find(f.plain.Content[i], "value"), yamlfile.Find(f.plain.Content[i], "sensitive")
		if value == nil || flag == nil {
			return errors.New("is not what `terraform output -json` prints: save that, without naming an output")
		}
		f.plain.Content[i], f.masked.Content[i] = value, yamlfile.Field(f.masked.Content[i], "value")
		sensitive, _ := yamlfile.Bool(flag)
		markSensitive(value, f.masked.Content[i], sensitive || isSensitive(flag))
	}
	return nil
}

// takeData keeps the data of a ConfigMap or a Secret, which is how a Flux repository holds its variables.
func (f *varFile) takeData() error {
	kind := yamlfile.Field(f.plain, "kind")
	isSecret := kind.Value == "Secret"
	if !isSecret && kind.Value != "ConfigMap" && !isSensitive(kind) {
		return errors.New("is a Kubernetes object, and only a ConfigMap or a Secret can hold variables")
	}
	for _, root := range []*yaml.Node{f.plain, f.masked} {
		data, stringData := yamlfile.Field(root, "data"), yamlfile.Field(root, "stringData")
		root.Content = slices.Clone(stringData.Content)
		for i := 0; data.Kind == yaml.MappingNode && i < len(data.Content); i += 2 {
			key, value := data.Content[i], data.Content[i+1]
			if isSecret {
				decoded, err := base64.StdEncoding.DecodeString(value.Value)
				if err != nil || !utf8.Valid(decoded) {
					return errors.New("has a value under data that is not text in base64: move it to stringData")
				}
				value.Value, value.Tag, value.Style = string(decoded), "!!str", yaml.DoubleQuotedStyle
			}
			if yamlfile.IndexOf(stringData, key.Value) < 0 {
				root.Content = append(root.Content, key, value)
			}
		}
	}
	markSensitive(f.plain, f.masked, isSecret)
	return nil
}

// sensitiveMark is the FootComment of a sensitive value. No file can hold this text.
const sensitiveMark = "\x00sensitive"

func isSensitive(node *yaml.Node) bool { return node.FootComment == sensitiveMark }

func holdsSensitive(node *yaml.Node) bool {
	return isSensitive(node) || slices.ContainsFunc(node.Content, holdsSensitive)
}

// markSensitive marks the values that differ between a tree and its masked copy. With all, it masks the others first.
func markSensitive(plain, masked *yaml.Node, all bool) {
	if plain.Kind == yaml.ScalarNode {
		if all && plain.Value == masked.Value && !yamlfile.IsNull(plain) {
			standIn := sops.StandIn(plain.ShortTag(), len(plain.Value), plain.Value)
			masked.Tag, masked.Value, masked.Style = standIn.Tag, standIn.Value, standIn.Style
		}
		if plain.Value != masked.Value && !yamlfile.IsNull(plain) {
			plain.FootComment, masked.FootComment = sensitiveMark, sensitiveMark
		}
	}
	for i := range min(len(plain.Content), len(masked.Content)) {
		if plain.Kind != yaml.MappingNode || i%2 == 1 {
			markSensitive(plain.Content[i], masked.Content[i], all)
		}
	}
}

// checkSensitive refuses sensitive values wherever they could not be hidden. A path has no indexes here.
func (d *Document) checkSensitive(node *yaml.Node, path, shown string, allowed func(path string) bool) {
	switch {
	case allowed(path):
	case isSensitive(node):
		d.problemf(node.Line, shown, "cannot take a sensitive variable, because plans and messages show this field "+
			"(%s): use one that is not sensitive", node.LineComment)
	case node.Kind == yaml.MappingNode:
		for entry := range slices.Chunk(node.Content, 2) {
			d.checkSensitive(entry[0], path, shown, allowed)
			d.checkSensitive(entry[1], path+"."+entry[0].Value, strings.TrimPrefix(shown+"."+entry[0].Value, "."),
				allowed)
		}
	default:
		for i, item := range node.Content {
			d.checkSensitive(item, path, shown+"["+strconv.Itoa(i)+"]", allowed)
		}
	}
}
