package scaleway_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/tasks/scaleway"
)

func TestLoadCredentials(t *testing.T) {
	const (
		access, otherAccess = "SCWAAAAAAAAAAAAAAAAA", "SCWBBBBBBBBBBBBBBBBB"
		secret, otherSecret = "5ec4e711-1111-4111-8111-111111111111", "5ec4e722-2222-4222-8222-222222222222"
		file                = "access_key: " + access + "\nsecret_key: " + secret +
			"\nprofiles:\n  empty:\n  other: {secret_key: " + otherSecret + "}\n"
	)
	for name, test := range map[string]struct {
		env            []string
		fileName, file string
		want, err      string
	}{
		"environment": {env: []string{"SCW_ACCESS_KEY=" + access, "SCW_SECRET_KEY=" + secret},
			want: access + secret},
		"file": {fileName: "config.yaml", file: file, want: access + secret},
		"file from Windows": {fileName: "config.yml", file: "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"),
			want: access + secret},
		"active profile": {fileName: "config.yaml", file: file + "active_profile: other",
			want: access + otherSecret},
		"named profile": {env: []string{"SCW_PROFILE=empty"}, fileName: "config.yaml",
			file: file + "active_profile: other", want: access + secret},
		"a half from each": {env: []string{"SCW_ACCESS_KEY=" + otherAccess}, fileName: "config.yaml", file: file,
			want: otherAccess + secret},
		"nothing":  {err: "set SCW_ACCESS_KEY and SCW_SECRET_KEY"},
		"one half": {env: []string{"SCW_ACCESS_KEY=" + access}, err: "set SCW_SECRET_KEY"},
		"final newline": {env: []string{"SCW_ACCESS_KEY=" + access, "SCW_SECRET_KEY=" + secret + "\n"},
			err: "SCW_SECRET_KEY starts or ends"},
		"swapped": {env: []string{"SCW_ACCESS_KEY=" + secret, "SCW_SECRET_KEY=" + access},
			err: "SCW_ACCESS_KEY is malformed"},
		"empty URL": {env: []string{"SCW_API_URL="}, fileName: "config.yaml", file: file,
			err: "SCW_API_URL is empty"},
		"unknown profile": {env: []string{"SCW_PROFILE=typo"}, fileName: "config.yaml", file: file, err: "typo"},
		"bad key in file": {fileName: "config.yaml", file: "access_key: " + access + "\nsecret_key: " + secret + "x",
			err: "secret_key in "},
		"broken file": {fileName: "config.yaml", file: "\nprofiles: " + secret, err: "correct line 2"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range os.Environ() {
				if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "SCW_") {
					t.Setenv(key, "")
					os.Unsetenv(key)
				}
			}
			home := t.TempDir()
			for _, variable := range append(test.env, "XDG_CONFIG_HOME="+home) {
				key, value, _ := strings.Cut(variable, "=")
				t.Setenv(key, value)
			}
			if test.file != "" {
				_ = os.Mkdir(filepath.Join(home, "scw"), 0o700) // the next line reports a failure
				if err := os.WriteFile(filepath.Join(home, "scw", test.fileName),
					[]byte(test.file), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			got, err := scaleway.LoadCredentials()
			switch {
			case test.err == "" && (err != nil || got.AccessKey+got.SecretKey != test.want):
				t.Errorf("got %+v and %v", got, err)
			case test.err != "" && (err == nil || !strings.Contains(err.Error(), test.err) ||
				strings.Contains(err.Error(), "5ec4e7")):
				t.Errorf("got %v, want %q and no key", err, test.err)
			}
		})
	}
}
