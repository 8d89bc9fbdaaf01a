package tests

import (
	"net/http/httptest"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/clusterctl/clusterctl/tests/internal/site"
)

// serve publishes a folder and its git repositories on loopback, and writes the address in place of $SERVER in the
// named files.
func serve(ts *testscript.TestScript, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: serve DIR [FILE...]")
	}
	server := httptest.NewServer(site.Handler(ts.MkAbs(args[0])))
	ts.Defer(server.Close)
	ts.Setenv("SERVER", server.URL)
	ts.Setenv("XDG_CACHE_HOME", ts.MkAbs("cache")) // downloads stay out of the user's own
	for _, file := range args[1:] {
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(strings.ReplaceAll(ts.ReadFile(file), "$SERVER", server.URL)),
			0o600))
	}
}
