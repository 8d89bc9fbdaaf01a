package reader

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const byteOrderMark = "\uFEFF"

// document is the text between two separators. It is parsed by itself, as kubectl does, and so in parallel.
type document struct {
	file   string
	offset int // how many lines of the file come before it
	text   []byte

	// lineOnDisk is set if the text is not the file's own. It returns 0 where no line can be named.
	lineOnDisk func(int) int
	// standIn is set if the text was decrypted.
	standIn *document
	// substitute is set if it may hold variables.
	substitute, substituteMasked Substitute
	// generated is set if kustomize built the text.
	generated bool
	// rendered is set if the text is a chart's, and is to be read as leniently as Helm does.
	rendered bool
}

func (d document) source(line int) string {
	if line += d.offset; d.lineOnDisk != nil {
		if line = d.lineOnDisk(line); line == 0 {
			return d.file
		}
	}
	if d.rendered && d.substitute == nil { // With variables, it is a values file.
		return fmt.Sprintf("%s, line %d of its output", d.file, line)
	}
	return d.file + ":" + strconv.Itoa(line)
}

func (d document) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s: %w", d.source(line), fmt.Errorf(format, args...))
}

// split yields a file's documents, without the comments, directives and blank lines that come before each.
func split(file string, text []byte) iter.Seq[document] {
	return func(yield func(document) bool) {
		start, offset := -1, 0
		position, number := 0, 0
		for whole := range bytes.Lines(text) {
			line := bytes.TrimPrefix(whole, []byte(byteOrderMark)) // files joined by cat keep theirs
			rest, separates := cutSeparator(line)
			if separates && start >= 0 {
				if !yield(document{file: file, offset: offset, text: text[start:position]}) {
					return
				}
				start = -1
			}
			position += len(whole)
			if start < 0 && hasContent(rest) {
				start, offset = position-len(line), number
			}
			number++
		}
		if start >= 0 {
			yield(document{file: file, offset: offset, text: text[start:]})
		}
	}
}

func cutSeparator(line []byte) (rest []byte, found bool) {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return line, false
	}
	if rest = line[3:]; len(rest) > 0 && !bytes.ContainsAny(rest[:1], " \t\r\n#") {
		return line, false
	}
	return rest, true
}

func hasContent(line []byte) bool {
	line = bytes.Trim(line, " \t\r\n")
	if bytes.IndexByte(line, '\r') >= 0 {
		return true // several lines, which end in a lone carriage return
	}
	return len(line) > 0 && line[0] != '#' && !bytes.HasPrefix(line, []byte("%YAML"))
}

// parse returns the document's values: one, unless it is a stream of JSON objects.
func (d document) parse(values int) ([]*yaml.Node, error) {
	if d.hasTooManyObjects() {
		return nil, d.errorf(1, "%w", errTooManyObjects)
	}
	if limit := max(maxValues, len(d.text)/bytesPerValue); values > limit {
		return nil, d.errorf(1, "this document has more than %d lines, commas, colons and brackets, which is the "+
			"limit for its size: split it with ---", limit)
	}
	if !utf8.Valid(d.text) {
		return nil, d.errorf(d.lineAt(bytes.IndexRune(d.text, utf8.RuneError)),
			"this is not UTF-8 text: save the file as UTF-8")
	}
	if !bytes.HasPrefix(bytes.TrimSpace(d.text), []byte("{")) {
		return d.parseYAML()
	}
	roots, jsonErr := d.parseJSON()
	if jsonErr == nil || errors.Is(jsonErr, errTooDeep) {
		return roots, jsonErr
	}
	roots, err := d.parseYAML() // its flow style starts with a brace too
	if err != nil && strings.HasSuffix(strings.ToLower(d.file), ".json") {
		return nil, jsonErr
	}
	return roots, err
}

func (d document) lineAt(offset int) int {
	return 1 + bytes.Count(d.text[:max(min(offset, len(d.text)), 0)], []byte("\n"))
}

func (d document) parseYAML() ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(d.text)); ; {
		var root yaml.Node
		switch err := stream.Decode(&root); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, d.explain(err)
		}
		if err := d.checkProperties(&root); err != nil && !d.rendered {
			return nil, err
		}
		roots = append(roots, root.Content...)
	}
}

// explain restates the YAML library's error with the file's line, and without the one message that quotes the input.
func (d document) explain(err error) error {
	syntaxError := regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor := regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// The library counts the lines of these errors from 0, and those of all others from 1.
	grammarError := regexp.MustCompile(
		`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
	line, problem := 1, "it cannot be parsed"
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		line, _ = strconv.Atoi(match[1])
		problem = match[2]
	}
	if grammarError.MatchString(problem) {
		line++
	}
	if match := unknownAnchor.FindStringSubmatch(problem); match != nil {
		return d.errorf(d.lineAt(bytes.Index(d.text, []byte("*"+match[1]))),
			"an alias has no anchor in its document: put quotes around text that starts with *")
	}
	if strings.HasPrefix(problem, "exceeded max depth") {
		return d.errorf(max(line, 1), "%w", errTooDeep)
	}
	if err := d.templateError(); err != nil {
		return err
	}
	// Copying from a web page leaves these behind. The library's errors do not name them.
	for _, slip := range []struct{ pattern, advice string }{
		{"(?m)^```", "remove the Markdown code fence"},
		{`(?m)^ *\t`, "indent with spaces, not tabs"},
		{`\x{A0}`, "replace the no-break space with a plain one"},
	} {
		if at := regexp.MustCompile(slip.pattern).FindIndex(d.text); at != nil && d.lineAt(at[0]) >= line-1 &&
			d.lineAt(at[0]) <= line+1 {
			return d.errorf(d.lineAt(at[0]), "invalid YAML: %s", slip.advice)
		}
	}
	return d.errorf(max(line, 1), "invalid YAML, here or just below: %s: check the indentation and the quotes", problem)
}

// templateError returns an error if the document holds template text. Valid manifests can hold such text too, so
// it only ever explains another error.
func (d document) templateError() error {
	at := regexp.MustCompile(`\{\{-?\s*([.$/]|(if|include|range|with|define|template|toYaml|end)\b)`).FindIndex(d.text)
	if at == nil || d.rendered {
		return nil
	}
	return d.errorf(d.lineAt(at[0]), "this document is not valid YAML and looks like a Helm template, but %s",
		helmAdvice)
}
