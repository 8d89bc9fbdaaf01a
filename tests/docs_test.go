package tests

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/clusterctl/clusterctl/tests/internal/checkout"
)

func readText(t *testing.T, elem ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheLibraryPageShowsTheExamplesThatRun(t *testing.T) {
	root := checkout.Root(t)
	for _, file := range []string{"example_test.go", "upup/example_test.go"} {
		_, example, _ := strings.Cut(readText(t, root, file), "\n)\n\n")
		if example == "" || !strings.Contains(readText(t, root, "docs", "library.md"), "```go\n"+example+"```") {
			t.Errorf("docs/library.md does not show %s as it is now", file)
		}
	}
}

func TestTheManual(t *testing.T) {
	for _, mistake := range readManual(t, os.DirFS(checkout.Root(t))).mistakes() {
		t.Error(mistake)
	}
}

func TestMistakesInAManualAreFound(t *testing.T) {
	for text, want := range map[string]string{
		"[a](../README.md#the-index) [b](https://example.com) `[c](d.md)`\n```\n[e](f.md)\n```": "",
		"# A\n# A\n[a](#a-1) [b](..) [c](../../README.md)":                                      "",
		"`helm --set`, `lock --check`, `--out FILE`, `clusterctl update -v 6 --adopt=A`":        "",
		"```sh\nclusterctl sandbox -- ls --all\nclusterctl render | kubectl --all\n```":         "",
		"[a\nb](gone.md)":                              "gone.md leads nowhere",
		"[a]: gone.md":                                 "gone.md leads nowhere",
		"[a](../README.md#gone)":                       "#gone leads nowhere",
		"```sh\n# a\n```\n[a](#a)":                     "#a leads nowhere",
		"`--gone`":                                     "no command has --gone",
		"`lock\n--yes`":                                "clusterctl lock has no --yes",
		"`clusterctl import flux . --param`":           "clusterctl import flux has no --param",
		"`clusterctl gone`":                            "clusterctl has no command gone",
		"  ```sh\n  clusterctl plan \\\n  -y\n  ```":   "clusterctl plan has no -y",
		"```yaml\nrun: ./clusterctl status --yes\n```": "clusterctl status has no --yes",
		"```sh\nclusterctl sandbox -- clusterctl lock --yes\n```": "clusterctl lock has no --yes",
	} {
		got := readManual(t, fstest.MapFS{
			"README.md": {}, "CHANGELOG.md": {}, "docs/guides/page.md": {Data: []byte(text)},
			index: {Data: []byte("# The `index`\n[a](guides/page.md)")},
		}).mistakes()
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	got := readManual(t, fstest.MapFS{"README.md": {}, "CHANGELOG.md": {}, index: {}, "docs/a/b.md": {}}).mistakes()
	if want := "docs/a/b.md: " + index + " does not link to it"; !slices.Equal(got, []string{want}) {
		t.Errorf("got %q, want %q", got, want)
	}
}

const index = "docs/README.md"

type manual struct {
	files fs.FS
	pages map[string]page
	// flags has the flags of each command, such as "clusterctl import flux".
	flags map[string][]string
}

// page is what the checks need of a Markdown file.
type page struct {
	anchors, links []string
	// spans are the texts in backticks, and lines those of the code blocks.
	spans, lines []string
}

func readManual(t *testing.T, files fs.FS) manual {
	m := manual{files: files, pages: map[string]page{}, flags: map[string][]string{}}
	names := []string{"README.md", "CHANGELOG.md"}
	if err := fs.WalkDir(files, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			names = append(names, name)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		data, err := fs.ReadFile(files, name)
		if err != nil {
			t.Fatal(err)
		}
		m.pages[name] = parsePage(string(data))
	}
	// TestRecordOfCommands holds this file to the binary.
	for line := range strings.Lines(readText(t, "testdata", "commands.txt")) {
		command, rest, _ := strings.Cut(strings.TrimSpace(line), " -")
		m.flags[command] = append(m.flags[command], flagName.FindString("-"+rest))
	}
	return m
}

var (
	codeBlock     = regexp.MustCompile("(?ms)^ *```[^\n]*\n(.*?)^ *```$")
	codeSpan      = regexp.MustCompile("`` (.+?) ``|`([^`]+)`")
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation   = regexp.MustCompile(`[^\w -]`)
	link          = regexp.MustCompile(`(?m)\]\(([^)\s]*)|^\[[^\]]+\]: +(\S+)`)
	lowerCaseWord = regexp.MustCompile(`^[a-z]+$`)
	flagName      = regexp.MustCompile(`^--?[a-z][\w-]*`)
	// commandEnd is where a shell, or the sandbox after "--", starts another command or a comment.
	commandEnd = regexp.MustCompile(`\s(\|\|?|&&?|--|#)(\s|$)|;`)
	subshell   = regexp.MustCompile(`[$<]\(([^()]*)\)`)
)

func parsePage(text string) page {
	var p page
	for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
		p.lines = append(p.lines, strings.Split(strings.ReplaceAll(block[1], "\\\n", " "), "\n")...)
	}
	prose := codeBlock.ReplaceAllString(text, "")
	seen := map[string]int{}
	for _, title := range heading.FindAllStringSubmatch(prose, -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		p.anchors = append(p.anchors, anchor)
	}
	for _, span := range codeSpan.FindAllStringSubmatch(prose, -1) {
		p.spans = append(p.spans, span[1]+span[2])
	}
	for _, target := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose, ""), -1) {
		if !strings.Contains(target[1]+target[2], ":") {
			p.links = append(p.links, target[1]+target[2])
		}
	}
	return p
}

func (m manual) mistakes() []string {
	var all []string
	for name, p := range m.pages {
		var found []string
		if strings.HasPrefix(name, "docs/") && name != index && !slices.ContainsFunc(m.pages[index].links,
			func(target string) bool { file, _ := resolve(index, target); return file == name }) {
			found = append(found, index+" does not link to it")
		}
		for _, target := range p.links {
			file, anchor := resolve(name, target)
			if _, err := fs.Stat(m.files, file); err != nil ||
				anchor != "" && !slices.Contains(m.pages[file].anchors, anchor) {
				found = append(found, "the link to "+target+" leads nowhere")
			}
		}
		for _, line := range p.lines {
			found = append(found, m.checkCommands(line)...)
		}
		for _, span := range p.spans {
			found = append(found, m.checkSpan(span)...)
		}
		for _, mistake := range found {
			all = append(all, name+": "+mistake)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func resolve(from, target string) (file, anchor string) {
	file, anchor, _ = strings.Cut(target, "#")
	if file == "" {
		return from, anchor
	}
	return path.Join(path.Dir(from), file), anchor
}

// checkSpan takes the first word in backticks to say whose flags follow. A flag that stands alone is clusterctl's, so
// the manual writes another program's flag with that program, as in `helm --set`.
func (m manual) checkSpan(span string) []string {
	words := strings.Fields(span)
	switch {
	case len(words) == 0:
		return nil
	case m.flags["clusterctl "+words[0]] != nil:
		return m.checkCommands("clusterctl " + span)
	case len(words) > 1 && words[0] == "clusterctl" && lowerCaseWord.MatchString(words[1]) &&
		m.flags["clusterctl "+words[1]] == nil:
		return []string{"clusterctl has no command " + words[1]}
	case !strings.HasPrefix(words[0], "--"):
		return m.checkCommands(span)
	}
	var known, mistakes []string
	for _, flags := range m.flags {
		known = append(known, flags...)
	}
	for _, flag := range unknownFlags(words, known) {
		mistakes = append(mistakes, "no command has "+flag+" (write another program's flag after that program's name)")
	}
	return mistakes
}

// checkCommands checks the flags of each clusterctl command in a line of shell, wherever in the line it starts.
func (m manual) checkCommands(line string) []string {
	var mistakes []string
	for _, inner := range subshell.FindAllStringSubmatch(line, -1) {
		mistakes = append(mistakes, m.checkCommands(inner[1])...)
	}
	for _, text := range commandEnd.Split(subshell.ReplaceAllString(line, "OUTPUT"), -1) {
		words := strings.Fields(text)
		start := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "clusterctl" })
		if start < 0 {
			continue
		}
		command, arguments := "clusterctl", words[start+1:]
		for len(arguments) > 0 && m.flags[command+" "+arguments[0]] != nil {
			command, arguments = command+" "+arguments[0], arguments[1:]
		}
		if command == "clusterctl" && (start > 0 || len(arguments) > 0 && arguments[0][0] != '-') {
			continue // The word is another program's argument, or begins a sentence.
		}
		for _, flag := range unknownFlags(arguments, m.flags[command]) {
			mistakes = append(mistakes, command+" has no "+flag)
		}
	}
	return mistakes
}

func unknownFlags(words, known []string) []string {
	var unknown []string
	for _, word := range words {
		if flag := flagName.FindString(strings.TrimLeft(word, "[")); flag != "" && !slices.Contains(known, flag) {
			unknown = append(unknown, flag)
		}
	}
	return unknown
}
