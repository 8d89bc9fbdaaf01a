package charts

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	seed     = flag.Uint64("seed", 1, "picks the random cases")
	onlyCase = flag.String("case", "", "run only the case with these `words`, as a failure prints them")
)

// A trial is one run of a case. A case is a list of words, such as "url install kill=3 upgrade". Any part of such a
// list is a case too, which is how a failure is made short.
type trial struct {
	t *testing.T
	// name is the trial's namespace. Its cluster name is made from it too, so it owns nothing of earlier trials.
	name, dir string
	chart     map[string]string // the templates as last written
	journal   []string
}

// A violation ends a trial. Two violations with the same rule count as the same fault.
type violation struct{ rule, detail string }

func (tr *trial) fail(rule, format string, args ...any) {
	panic(&violation{rule, fmt.Sprintf(format, args...)})
}

func (tr *trial) note(format string, args ...any) {
	tr.journal = append(tr.journal, fmt.Sprintf(format, args...))
}

func (tr *trial) write(name, content string) {
	path := filepath.Join(tr.dir, name)
	must(tr.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(tr.t, os.WriteFile(path, []byte(content), 0o600))
}

func (tr *trial) writeChart(version int, templates map[string]string) {
	must(tr.t, os.RemoveAll(filepath.Join(tr.dir, "app")))
	tr.write("app/Chart.yaml", fmt.Sprintf("{apiVersion: v2, name: app, version: 1.%d.0}\n", version))
	for name, content := range templates {
		tr.write("app/templates/"+name, content)
	}
	tr.chart = templates
}

func (tr *trial) writeSpec(entries ...string) {
	tr.write("cluster.yaml", fmt.Sprintf("apiVersion: clusterctl.dev/v1\nkind: Cluster\n"+
		"metadata: {name: %s.example.com}\nspec: {kubernetes: {}, manifests: [%s]}\n",
		tr.name, strings.Join(entries, ", ")))
}

// A property generates cases and plays them.
type property struct {
	generate func(*rand.Rand) []string
	play     func(tr *trial, words []string)
	trials   int
}

func (p *property) check(t *testing.T, count int) {
	cases := [][]string{strings.Fields(*onlyCase)}
	if *onlyCase == "" {
		cases = nil
		for i := range count {
			cases = append(cases, p.generate(rand.New(rand.NewPCG(*seed, uint64(i)))))
		}
	}
	test, shortened := t.Name(), map[string]bool{}
	for i, words := range cases {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			tr, found := p.try(t, words)
			if found == nil {
				t.Log(strings.Join(tr.journal, "\n"))
				return
			}
			// Shortening takes many trials, so it is done once for each rule.
			if *onlyCase == "" && !shortened[found.rule] {
				shortened[found.rule] = true
				for i := range slices.Backward(words) {
					fewer := slices.Delete(slices.Clone(words), i, i+1)
					if again, same := p.try(t, fewer); same != nil && same.rule == found.rule {
						words, tr, found = fewer, again, same
					}
				}
			}
			var chart strings.Builder
			for _, name := range slices.Sorted(maps.Keys(tr.chart)) {
				fmt.Fprintf(&chart, "# %s\n%s\n", name, strings.TrimSpace(tr.chart[name]))
			}
			t.Errorf("%s\n%s\n\nTo repeat it: go test ./tests/charts -run %s -case '%s'\n%s\n\nThe last chart:\n%s",
				found.rule, found.detail, test, strings.Join(words, " "), strings.Join(tr.journal, "\n"), &chart)
		})
	}
}

func (p *property) try(t *testing.T, words []string) (tr *trial, found *violation) {
	p.trials++
	tr = &trial{t: t, name: fmt.Sprint("trial", p.trials), dir: t.TempDir()}
	return tr, tr.catch(func() { p.play(tr, words) })
}

func (tr *trial) catch(play func()) (found *violation) {
	defer func() {
		if cause := recover(); cause != nil {
			if found, _ = cause.(*violation); found == nil {
				panic(cause)
			}
		}
	}()
	play()
	return nil
}

// split returns the parts of a word such as "kill=3". The number is 0 if there is none.
func split(word string) (verb string, number int) {
	verb, digits, _ := strings.Cut(word, "=")
	number, _ = strconv.Atoi(digits)
	return verb, number
}

func pick[T any](r *rand.Rand, choices []T) T { return choices[r.IntN(len(choices))] }

// deployment returns a template whose pods have the given further metadata and container fields, in flow style.
func deployment(name, labels, annotations, container string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s, %[2]s}, annotations: { %[3]s }}
    spec: {containers: [{name: main, image: "app:{{ .Values.tag }}", %[4]s}]}
`, name, labels, annotations, container)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
