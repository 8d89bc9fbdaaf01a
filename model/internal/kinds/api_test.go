package kinds_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
)

// The test reads the module's source: a kind's scope is only in its comments, and no list of imports can go stale.
func TestTablesAgreeWithTheAPIModule(t *testing.T) {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Version}} {{.Dir}}", "k8s.io/api").
		Output()
	if err != nil {
		t.Fatal(err)
	}
	release, dir, _ := strings.Cut(strings.TrimSpace(string(module)), " ")
	minor, _ := strconv.Atoi(strings.Split(release, ".")[1])
	read := func(pattern ...string) (text string) {
		files, _ := filepath.Glob(filepath.Join(pattern...))
		for _, file := range files {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			text += string(data)
		}
		return text
	}

	scopes, checked := kinds.Scopes(nil), 0
	registers, _ := filepath.Glob(filepath.Join(dir, "*", "v*", "register.go"))
	for _, register := range registers {
		folder := filepath.Dir(register)
		version := schema.GroupVersion{
			Group:   regexp.MustCompile(`GroupName = "(.*)"`).FindStringSubmatch(read(register))[1],
			Version: filepath.Base(folder),
		}
		lifecycles := read(folder, "zz_generated.prerelease-lifecycle.go")
		for _, match := range regexp.MustCompile(`(?s)\+genclient\n(.*?)\ntype (\w+) struct`).FindAllStringSubmatch(
			read(folder, "types*.go"), -1) {
			markers, kind := match[1], version.WithKind(match[2])
			if strings.Contains(markers, "noVerbs") || strings.Contains(markers, "onlyVerbs") {
				continue // a request, which is not stored
			}
			checked++
			removedIn := 0
			if found := regexp.MustCompile(`\*` + kind.Kind + `\) APILifecycleRemoved.*\n\treturn 1, (\d+)`).
				FindStringSubmatch(lifecycles); found != nil {
				removedIn, _ = strconv.Atoi(found[1])
			}
			removal, isListed := kinds.Removed(kind)
			switch isGone := removedIn != 0 && removedIn <= minor; {
			case isGone && removal.Minor != removedIn, removedIn > minor && isListed:
				t.Errorf("%s goes in 1.%d, but the table has %+v", kind, removedIn, removal)
			case !isGone:
				want := kinds.Namespaced
				if strings.Contains(markers, "nonNamespaced") {
					want = kinds.ClusterWide
				}
				if got := scopes[kind.GroupKind()]; got != want {
					t.Errorf("%s has the scope %d, but the table has %d", kind, want, got)
				}
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d kinds were found in %s", checked, dir)
	}
}
