// Package site serves the remote sources of tests and benchmarks.
package site

import (
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
)

// Handler serves a folder's files. The real git answers for the repositories in it, whose names end in .git.
func Handler(dir string) http.Handler {
	git, _ := exec.LookPath("git") // Without it, only those requests fail.
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, ".git/") {
			backend.ServeHTTP(w, r)
		} else {
			http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
		}
	})
}
