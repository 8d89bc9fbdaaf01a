// Package commit asks git which commit a folder is at.
package commit

import (
	"context"
	"os/exec"
	"strings"
	"time"
)

// Of returns the commit's hash, with "-dirty" after it if the checkout differs. A saved plan that lies about does not
// count. It returns "" outside a checkout, or without git.
func Of(ctx context.Context, dir string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "git", "--no-optional-locks", "-C", dir,
		"status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--", ":/", ":(top,exclude)*.plan").Output()
	if err != nil {
		return ""
	}
	var hash, state string
	for line := range strings.Lines(string(out)) {
		if oid, found := strings.CutPrefix(line, "# branch.oid "); found {
			hash = strings.TrimSpace(oid)
		} else if !strings.HasPrefix(line, "#") {
			state = "-dirty"
		}
	}
	if hash == "(initial)" {
		return ""
	}
	return hash + state
}
