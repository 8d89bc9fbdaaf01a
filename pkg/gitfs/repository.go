package gitfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Repository is a checkout on disk.
type Repository struct {
	// Top is its folder: absolute, and without links.
	Top string
	// Confined makes its file systems refuse, with [ErrOutside], every path that leads out of it.
	Confined bool
}

// Find returns the checkout that holds a file, and the file's absolute path. Within a checkout no link is followed,
// because a link there may be a stranger's, and may lead into another checkout.
func Find(file string) (r Repository, path string, err error) {
	if path = file; !filepath.IsAbs(file) {
		if path, err = os.Getwd(); err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if path = filepath.Join(path, file); err != nil {
			return r, "", err
		}
	}
	dir, rest := "/", strings.TrimPrefix(filepath.Clean(path), "/")
	for {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			r.Top = dir
		}
		next, after, more := strings.Cut(rest, "/")
		resolved, err := filepath.EvalSymlinks(filepath.Join(dir, next))
		if !more || err != nil || r.Top != "" && resolved != filepath.Join(dir, next) {
			break
		}
		dir, rest = resolved, after
	}
	if r.Top == "" {
		return r, "", fmt.Errorf("%s is not in a git repository, so there is no commit to compare it with", file)
	}
	return r, filepath.Join(dir, rest), nil
}

// WorkingTree returns the files as they are on disk, whether or not git tracks them.
func (r Repository) WorkingTree() fs.FS { return r.mount(os.DirFS(r.Top)) }

func (r Repository) mount(tree fs.FS) fs.FS {
	return mounted{unresolved{top: filepath.Join(".", r.Top), tree: tree, confined: r.Confined}}
}

// git prepares a command that reads the repository whose checkout is dir. It names that repository outright, so that
// neither the environment nor a folder that looks like one can stand in for it.
func git(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"--git-dir", filepath.Join(dir, ".git")}, args...)...)
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_CONFIG_")
	})
	// In a partial clone, git would otherwise download what it lacks, with the user's credentials.
	cmd.Dir, cmd.Env = dir, slices.Concat(inherited, []string{"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none"})
	return cmd
}

// output runs a command, and makes an error of what it says if it fails.
func output(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if failed, ran := errors.AsType[*exec.ExitError](err); ran {
		return nil, fmt.Errorf("git failed: %s", cmp.Or(string(bytes.TrimSpace(failed.Stderr)), err.Error()))
	} else if err != nil {
		return nil, fmt.Errorf("reading a commit needs the program git on PATH: %w", err)
	}
	return out, nil
}

// Open returns the commit that a branch, a tag or any other revision names. Close it when done.
func (r Repository) Open(ctx context.Context, ref string) (*Commit, error) {
	if ref == "" || strings.HasPrefix(ref, "-") {
		return nil, fmt.Errorf("%q is not the name of a commit: give a branch, a tag or a commit's hash", ref)
	}
	id, err := output(git(ctx, r.Top, "rev-parse", "--verify", ref+"^{commit}"))
	if err != nil {
		return nil, fmt.Errorf("the repository at %s has no commit %q (%w): check the name and, in a shallow "+
			"clone, fetch it first", r.Top, ref, err)
	}
	c := &Commit{ID: string(bytes.TrimSpace(id)), entries: map[string]*entry{}}
	c.Files, c.entries["."] = r.mount(tree{c}), &entry{name: ".", mode: fs.ModeDir}
	if err := c.add(ctx, r.Top, ".", c.ID); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
