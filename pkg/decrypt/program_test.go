package decrypt

import (
	"os"
	"path/filepath"
	"testing"
)

// A manifest that lacked its end would have its last objects pruned.
func TestOutputIsWholeHoweverLateItIsRead(t *testing.T) {
	dir := t.TempDir()
	const late = "#!/bin/sh\nprintf first\n(sleep 1.3; printf ' last') &\n"
	if err := os.WriteFile(filepath.Join(dir, "sops"), []byte(late), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	if plain, err := run(t.Context(), "yaml", nil); string(plain) != "first last" || err != nil {
		t.Errorf("got %q and %v", plain, err)
	}
}
