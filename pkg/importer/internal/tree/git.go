package tree

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gobwas/glob"
)

// Checkout is what a working copy of a git repository says of itself.
type Checkout struct {
	// Top is empty outside a working copy, and Branch where none is checked out.
	Top, Branch string
	// Remotes are spelled as by [Canonical].
	Remotes []string
}

// Checkout returns the working copy that a folder is in. It reads git's files, since git would obey their settings.
func (t *Tree) Checkout(dir string) (c Checkout) {
	above := t.Ancestors(dir)
	i := slices.IndexFunc(above, func(dir string) bool { return t.Exists(t.Join(dir, ".git")) })
	if i < 0 {
		return c
	}
	text := func(dir, name string) string {
		data, _ := t.Read(t.Join(dir, name)) // What cannot be read says nothing.
		return strings.TrimSpace(string(data))
	}
	c.Top = above[i]
	own := t.Join(c.Top, ".git")
	if linked, isWorktree := strings.CutPrefix(text(c.Top, ".git"), "gitdir: "); isWorktree {
		own = t.Join(c.Top, linked)
	}
	if branch, found := strings.CutPrefix(text(own, "HEAD"), "ref: refs/heads/"); found {
		c.Branch = branch
	}
	config := text(t.Join(own, text(own, "commondir")), "config")
	for _, match := range regexp.MustCompile(`\[remote [^[]*?\surl\s*=\s*(\S+)`).FindAllStringSubmatch(config, -1) {
		c.Remotes = append(c.Remotes, Canonical(match[1]))
	}
	return c
}

// Canonical spells a repository's https and ssh addresses the same.
func Canonical(address string) string {
	address = regexp.MustCompile(`^(\w+://)?([^/@]*@)?`).ReplaceAllString(strings.ToLower(address), "")
	address = regexp.MustCompile(`:(\d+/|/)?`).ReplaceAllString(address, "/")
	return strings.TrimSuffix(strings.TrimRight(address, "/"), ".git")
}

// Ignore holds rules in the format of .gitignore.
type Ignore []rule

type rule struct {
	dir                       string
	pattern                   glob.Glob
	anchored, negated, isDirs bool
}

// With adds the rules of a file in a folder.
func (rules Ignore) With(dir, text string) Ignore {
	for line := range strings.Lines(text) {
		r := rule{dir: dir}
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.isDirs = strings.CutSuffix(line, "/")
		r.anchored = strings.Contains(line, "/")
		var err error
		if r.pattern, err = Pattern(strings.TrimPrefix(line, "/")); err == nil {
			rules = append(slices.Clip(rules), r)
		}
	}
	return rules
}

// Pattern compiles a pattern of paths in which **/ stands for any number of folders.
func Pattern(text string) (glob.Glob, error) {
	if strings.Contains(text, "**/") {
		text = "{" + text + "," + strings.ReplaceAll(text, "**/", "") + "}"
	}
	return glob.Compile(text, '/')
}

// Ignores reports whether the last rule that matches a path leaves it out.
func (t *Tree) Ignores(rules Ignore, at string, isDir bool) bool {
	for _, r := range slices.Backward(rules) {
		name := path.Base(at)
		if r.anchored {
			name = t.Rel(r.dir, at)
		}
		if t.Contains(r.dir, at) && (isDir || !r.isDirs) && r.pattern.Match(name) {
			return !r.negated
		}
	}
	return false
}
