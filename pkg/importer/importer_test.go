package importer

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// secret is the value of every password and token in testdata.
const secret = "hunter2"

// A case is an archive: options as NAME=VALUE lines after its comment, the files to import, and the output in "want".
func readCase(t testing.TB, path string) (*txtar.Archive, []File, Options) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	options := Options{Params: map[string]string{}}
	for line := range strings.Lines(string(archive.Comment)) {
		switch key, text, _ := strings.Cut(strings.TrimSpace(line), "="); {
		case key == "name":
			options.Name = text
		case key == "zone":
			options.Zone = text
		case text != "" && !strings.HasPrefix(key, "#"):
			options.Params[key] = text
		}
	}
	var files []File
	for _, file := range archive.Files[:len(archive.Files)-1] {
		files = append(files, File(file))
	}
	return archive, files, options
}

func convert(format string, files []File, options Options) (*Result, error) {
	if format == "kops" {
		return Kops(files[0], options)
	}
	return Salt(files, options)
}

func cases(t testing.TB, format string) []string {
	paths, _ := filepath.Glob("testdata/" + format + "_*.txtar")
	if len(paths) == 0 {
		t.Fatal("found no case")
	}
	return paths
}

// checkValid does what `clusterctl validate` does.
func checkValid(t *testing.T, spec []byte) {
	t.Helper()
	cluster, err := v1.Load("spec", spec)
	if err == nil {
		_, err = model.Build(cluster, fstest.MapFS{}, ".")
	}
	if err != nil {
		t.Errorf("%v\n%s", err, spec)
	}
}

func TestImport(t *testing.T) {
	for _, format := range []string{"kops", "salt"} {
		for _, path := range cases(t, format) {
			t.Run(filepath.Base(path), func(t *testing.T) {
				archive, files, options := readCase(t, path)
				var got string
				if result, err := convert(format, files, options); err != nil {
					got = "error: " + err.Error() + "\n"
				} else {
					checkValid(t, result.Spec)
					got = string(result.Spec) + prefixed("left out: ", result.LeftOut) +
						prefixed("note: ", result.Notes)
				}
				if strings.Contains(got, secret) {
					t.Errorf("a secret is printed:\n%s", got)
				}
				want := &archive.Files[len(archive.Files)-1]
				if *update {
					want.Data = []byte(got)
					if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
						t.Fatal(err)
					}
				}
				if diff := cmp.Diff(string(want.Data), got); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}

func prefixed(prefix string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(prefix + line + "\n")
	}
	return text.String()
}

func fuzzImport(f *testing.F, format string) {
	for _, path := range cases(f, format) {
		_, files, _ := readCase(f, path)
		f.Add(files[0].Data, true)
		f.Add(files[0].Data, false)
	}
	f.Fuzz(func(t *testing.T, data []byte, withFlags bool) {
		var options Options
		if withFlags {
			options = Options{Name: "prod.example.com", Zone: "example.com", Params: map[string]string{
				"service_addresses": "10.254.0.0/16",
			}}
		}
		if result, err := convert(format, []File{{"in", data}}, options); err == nil {
			checkValid(t, result.Spec)
		}
	})
}

func FuzzKops(f *testing.F) { fuzzImport(f, "kops") }

func FuzzSalt(f *testing.F) { fuzzImport(f, "salt") }
