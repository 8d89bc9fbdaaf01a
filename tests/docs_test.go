package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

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

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	root := checkout.Root(t)
	pages, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(
		`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for _, page := range append(pages, filepath.Join(root, "README.md")) {
		for _, match := range link.FindAllStringSubmatch(readText(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			found := err == nil && anchor == ""
			if err == nil && !found {
				for _, title := range heading.FindAllStringSubmatch(readText(t, target), -1) {
					found = found || anchor == strings.ReplaceAll(
						punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
				}
			}
			if !found {
				t.Errorf("%s: the link %s leads nowhere", page, match[0])
			}
		}
	}
}
