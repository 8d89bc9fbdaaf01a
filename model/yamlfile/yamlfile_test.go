package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

// flat prints a node on one line, and marks what Parse should have resolved.
func flat(node *yaml.Node) string {
	var parts []string
	for _, child := range node.Content {
		parts = append(parts, flat(child))
	}
	switch node.Kind {
	case yaml.ScalarNode:
		return node.Value
	case yaml.SequenceNode:
		return "[" + strings.Join(parts, " ") + "]"
	case yaml.MappingNode:
		return "{" + strings.Join(parts, " ") + "}"
	default:
		return "UNRESOLVED"
	}
}

func TestParse(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String("a: é\r\n")
		return text
	}
	for text, want := range map[string]string{
		"\uFEFFa: é\r\n":                       "{a é}",
		utf16(unicode.LittleEndian):            "{a é}",
		utf16(unicode.BigEndian):               "{a é}",
		"# Latin-1: \xe9\na: b":                "{a b}",
		"---\n---\n# c\n---\na: b\n...\n---\n": "{a b}",
		"a: |\r\n  x\r\n  y\r\n":               "{a x\ny\n}",
		"{\n\t\"a\": [1]\n}":                   "{a [1]}",
		`{"a\/b": "\ud83d\ude00 \\/ \u00e9"}`:  `{a/b 😀 \/ é}`,
		"%YAML 1.2\n---\na: b":                 "{a b}",
		"a: 1\na: 2":                           "{a 1 a 2}",
		"a: &x [1]\nb: *x":                     "{a [1] b [1]}",
		"- &x {a: 1, b: 1}\n- &y {b: 2, c: 2}\n- {<<: [*x, *y], a: 3}": "[{a 1 b 1} {b 2 c 2} {a 3 b 1 c 2}]",
		"- &x {a: 1}\n- &y {<<: *x, b: 2}\n- {<<: *y}":                 "[{a 1} {b 2 a 1} {b 2 a 1}]",
	} {
		documents, err := Parse("f", []byte(text))
		if err != nil || len(documents) != 1 || flat(documents[0]) != want {
			t.Errorf("%q: got %d documents, %v; want %s", text, len(documents), err, want)
		}
	}
}

func TestErrorsNameTheLineAndNeverQuoteTheFile(t *testing.T) {
	laughs := []byte("a0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 20; i++ {
		laughs = fmt.Appendf(laughs, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, test := range [][2]string{
		{"a:\n  b: 1\n  c: 2\n d: hunter2\ne: 1\n", "f:4: not valid YAML"},
		{"a: 1\nb: [hunter2\nc: 1\n", "f:2: not valid YAML"},
		{"a: 1\nb: *hunter2\nc: 1\n", "f:2: this alias has no anchor"},
		{"a: 1\nname: *.example.com\n", "put quotes around text that starts with *"},
		{"a:\n\tb: 1\n", "f:2: there is a tab"},
		{"a: 1\n{% if hunter2 %}\nb: 1\n", "f:2: this looks like a template"},
		{"```yaml\na: 1\n```\n", "f:1: the file has a Markdown fence"},
		{"a:\u00a01\nb: 1\n", "f:2: a no-break space"},
		{"a:\n\u00a0\u00a0b: 1\n", "f:2: a no-break or zero-width space"},
		{"a: 1\n<<<<<<< HEAD\nb: 1\n", "f:2: the file has a merge conflict"},
		{"a: 1\nb: hunter2\xe9\n", "f:2: this text is not UTF-8"},
		{"a: 1\nb: \x00\n", "f:2: this line has a control character"},
		{"a: 1\n<<: hunter2\n", "f:2: << can merge only mappings"},
		{"a: &a [*a]", "limit of 100 levels"},
		{"a: &a {<<: *a}", "limit of 100 levels"},
		{strings.Repeat("[", 200) + strings.Repeat("]", 200), "limit of 100 levels"},
		{strings.Repeat("[", 20_000), "limit of 100 levels"},
		{string(laughs), "limit of 200000 values"},
		{"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "8 MiB"},
		{strings.Repeat("? ", 300_000), "limit of 200000 lines"},
		{strings.Repeat("#", MaxBytes+1), "limit of 1 MiB"},
	} {
		_, err := Parse("f", []byte(test[0]))
		if err == nil || !strings.Contains(err.Error(), test[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %s", test[0], err, test[1])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("- &x {a: 1, b: [c]}\n- {<<: [*x], a: |\n   b}\n---\n? a\n: *x")
	f.Add("\xff\xfea\x00:\x00 \x00b\x00")
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := Parse("f", []byte(text))
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for _, document := range documents {
			if strings.Contains(flat(document), "UNRESOLVED") && !strings.Contains(text, "UNRESOLVED") {
				t.Error("an alias is left")
			}
		}
	})
}
