package record

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Generated holds the values that a release keeps from one upgrade to the next.
type Generated struct {
	Format int `json:"format"`
	// Key keys all digests in the record, because what they stand for can be a password.
	Key    []byte  `json:"key"`
	Values []Value `json:"values"`
	// Created is when the key was made.
	Created time.Time `json:"created,omitzero"`
	// Secrets has the data of the release's own Secrets as it was last seen, by address.
	Secrets map[upup.Key]map[string]any `json:"secrets,omitempty"`
}

// Value is the result of a template function that never repeats itself, or a sensitive field that lookup returned.
type Value struct {
	// Call is the function and a digest of its arguments.
	Call string `json:"call"`
	// Slot is the place of the call in the templates. It is empty if another value has taken that place.
	Slot   string          `json:"slot,omitempty"`
	Result json.RawMessage `json:"result"`
	// Fields are those that depended on the value when it was last used. Format 1 has Homes in their place.
	Fields []Field  `json:"fields,omitempty"`
	Homes  []string `json:"homes,omitempty"`
	// Label tells the value from others in the same field.
	Label *Label `json:"label,omitempty"`
	// Lost is set if the live value could not be read back. Result is then a placeholder, and the fields are pinned.
	Lost bool `json:"lost,omitempty"`
	// Former is the value that this one was generated to replace, until it has been written everywhere.
	Former *Value `json:"former,omitempty"`
}

// Label has the words that stand before a value on its line, and others that stand near it.
type Label struct {
	Line   []string `json:"line,omitempty"`
	Around []string `json:"around,omitempty"`
}

// LookedUpData is the [Value.Call] of a key of a Secret, whose result is in base64.
const LookedUpData = "lookup data"

// IsLookedUp reports whether lookup has returned the value.
func (v *Value) IsLookedUp() bool { return strings.HasPrefix(v.Call, "lookup") }

// Certificate is the result of the functions that make one.
type Certificate struct{ Cert, Key string }

// Texts returns the parts of the value that a field can hold: a string or a number, or a certificate and its key.
func (v *Value) Texts() []string {
	var text string
	var pair Certificate
	switch {
	case json.Unmarshal(v.Result, &text) == nil && v.Call == LookedUpData:
		return []string{decoded(text)}
	case text != "":
		return []string{text}
	case json.Unmarshal(v.Result, &pair) == nil && pair != Certificate{}:
		return []string{pair.Cert, pair.Key}
	}
	return []string{string(v.Result)}
}

// Shortest is the length below which text may turn up in a field by chance.
const Shortest = 8

// IsIn reports whether a field's text holds a part of the value, in either letter case or in base64.
func (v *Value) IsIn(text string) bool {
	for _, part := range v.Texts() {
		for _, layer := range Layers(text) {
			layer = strings.ToLower(layer)
			holds := func(form string) bool { return strings.Contains(layer, strings.ToLower(form)) }
			if strings.EqualFold(layer, part) || len(part) >= Shortest &&
				(holds(strings.TrimSpace(part)) || holds(base64.StdEncoding.EncodeToString([]byte(part)))) {
				return true
			}
		}
	}
	return false
}

// Layers returns a text, and then what it decodes to for as long as that is base64.
func Layers(text string) []string {
	layers := []string{text}
	for len(layers) < 3 && text != "" {
		plain, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			break
		}
		text = string(plain)
		layers = append(layers, text)
	}
	return layers
}

func decoded(text string) string {
	plain, _ := base64.StdEncoding.DecodeString(text) // The API server has checked it.
	return string(plain)
}

// Digest returns a digest of JSON values that tells nothing to someone who lacks the record.
func (g *Generated) Digest(content ...any) string {
	digest := hmac.New(sha256.New, g.Key)
	_ = json.NewEncoder(digest).Encode(content) // It holds JSON values only.
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// Pin holds a field at the content that it had when we found it, for as long as the chart renders the same for it. It
// keeps what cannot be read back from a live object, such as a salted hash.
type Pin struct {
	Address upup.Key    `json:"address"`
	Path    nested.Path `json:"path"`
	// Rendered is a digest of what the chart renders.
	Rendered string          `json:"rendered"`
	Value    json.RawMessage `json:"value"`
	// Lost is a digest of the parts of that which are made from values that could not be read back.
	Lost string `json:"lost,omitempty"`
}

// Field is one value in an object. A list whose items have no names is one field.
type Field struct {
	Address upup.Key
	Path    nested.Path
}

// FieldsAt returns the fields that pointers into an object lead to.
func FieldsAt(address upup.Key, object map[string]any, pointers []nested.Pointer) (fields []Field) {
	for _, path := range nested.Paths(object, pointers) {
		parts := path.Parts()
		if i := slices.Index(parts, nested.EveryItem); i >= 0 {
			parts = parts[:i]
		}
		fields = append(fields, Field{address, nested.PathOf(parts...)})
	}
	return slices.Compact(fields)
}

// MarshalText joins the address and the path by a space, which no path starts with.
func (f Field) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%s %s", f.Address, f.Path), nil
}

func (f *Field) UnmarshalText(text []byte) error {
	address, path, _ := strings.Cut(string(text), " /")
	f.Address, f.Path = upup.Key(address), nested.Path("/"+path)
	return nil
}

// String spells the field as --regenerate takes it: by its key in a Secret or ConfigMap, and otherwise by its path.
func (f Field) String() string {
	if parts := f.Path.Parts(); len(parts) == 2 && parts[0] == "data" {
		return string(f.Address) + ":" + parts[1]
	}
	return string(f.Address) + ":" + string(f.Path)
}

// IsNamed reports whether an argument of --regenerate names the field, by its object or its key.
func (f Field) IsNamed(argument string) bool {
	return argument == string(f.Address) || argument == f.String()
}

// InSecret reports whether the field is a key of a Secret.
func (f Field) InSecret() bool {
	return f.Address.Type() == "Secret" && strings.HasPrefix(string(f.Path), "/data/")
}

// In returns what an object has in the field, or nil.
func (f Field) In(object map[string]any) any {
	if values := nested.All(object, f.Path); len(values) > 0 {
		return values[0]
	}
	return nil
}

// Text returns a field's content as a person would read it: decoded if it is a Secret's, and one item on each line.
func (f Field) Text(content any) string {
	var lines []string
	switch content := content.(type) {
	case nil:
	case string:
		if f.InSecret() {
			return decoded(content)
		}
		return content
	case []any:
		for _, item := range content {
			lines = append(lines, f.Text(item))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			lines = append(lines, key+": "+Field{f.Address, f.Path + nested.PathOf(key)}.Text(content[key]))
		}
	default:
		return fmt.Sprint(content)
	}
	return strings.Join(lines, "\n")
}

// RestartsPods reports whether the field is an annotation or a label of a pod template.
func (f Field) RestartsPods() bool {
	return strings.Contains(string(f.Path), "/template/metadata/annotations/") ||
		strings.Contains(string(f.Path), "/template/metadata/labels/")
}

// IsChecksum reports whether a field with this text only marks a change, so that nothing is lost if it gets another.
func (f Field) IsChecksum(text string) bool {
	path := strings.ToLower(string(f.Path))
	return f.RestartsPods() || HasDigest(text) && (strings.Contains(path, "annotations/") ||
		strings.Contains(path, "labels/") || !f.InSecret() && strings.Contains(path, "checksum"))
}

// HasDigest reports whether one of the words of a text looks like a hash, or the start of one.
func HasDigest(text string) bool {
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return len(words) <= 3 && slices.ContainsFunc(words, func(word string) bool {
		return len(word) >= Shortest && strings.Trim(word, "0123456789abcdef") == ""
	})
}
