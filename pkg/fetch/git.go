package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch/chartindex"
)

const maxTreeFiles = 100_000

// fromGit downloads the files of a commit: the locked one, or else the one that the ref names now. Nothing is checked
// out, so no hook, filter or submodule of the repository comes into play.
func (f *Fetcher) fromGit(ctx context.Context, source Source, locked Entry) (got fetched, err error) {
	got.entry.Commit, got.entry.Version = locked.Commit, locked.Version
	if isCommit(source.Version) {
		got.entry.Commit = strings.ToLower(source.Version)
	}
	// A commit never changes, so any ref that leads to it can use the same copy.
	request := func() Request { return requestOf(Source{Git: source.Git, Version: got.entry.Commit}) }
	isCached := func() bool {
		cached, found := f.cache.last(request())
		got.content = cached.content
		return found && got.entry.Commit != ""
	}
	if isCached() {
		return got, nil
	}
	repository, err := f.openGit(ctx, source.Git)
	if err != nil {
		return got, err
	}
	defer repository.close()
	if got.entry.Commit == "" {
		if got.entry.Commit, got.entry.Version, err = repository.resolve(ctx, source.Version); err != nil {
			return got, err
		}
		if isCached() {
			return got, nil
		}
	}
	if err := repository.fetch(ctx, got.entry.Commit); err != nil {
		return got, err
	}
	if got.content, err = repository.pack(ctx, got.entry.Commit); err == nil {
		_, err = sources.OpenTree(got.content)
	}
	if err == nil {
		f.cache.put(fetched{Entry{Request: request(), SHA256: hash(got.content)}, got.content})
	}
	return got, err
}

func isCommit(ref string) bool {
	return (len(ref) == 40 || len(ref) == 64) && strings.Trim(strings.ToLower(ref), "0123456789abcdef") == ""
}

// resolve returns the commit that a ref names and, if the ref is a range, the tag that it took.
func (r *gitRepository) resolve(ctx context.Context, ref string) (commit, tag string, err error) {
	ref = cmp.Or(ref, "HEAD")
	args := []string{"ls-remote", "--heads", "--tags", "--", r.url}
	if ref == "HEAD" || strings.HasPrefix(ref, "refs/") {
		args = []string{"ls-remote", "--", r.url, ref, ref + "^{}"}
	}
	listed, err := r.run(ctx, nil, r.limits.file, args...)
	if err != nil {
		return "", "", err
	}
	commits, tags := map[string]string{}, []string{}
	for line := range strings.Lines(string(listed)) {
		// An annotated tag is an object of its own. The next line, which ends in ^{}, has its commit.
		if id, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); isCommit(id) {
			commits[strings.TrimSuffix(name, "^{}")] = id
			if tag, isTag := strings.CutPrefix(name, "refs/tags/"); isTag {
				tags = append(tags, tag)
			}
		}
	}
	// As in git, a tag wins over a branch of the same name.
	if commit = cmp.Or(commits[ref], commits["refs/tags/"+ref], commits["refs/heads/"+ref]); commit != "" {
		return commit, "", nil
	}
	if _, err := semver.NewConstraint(ref); err != nil || len(ref) > 6 && strings.Trim(ref, "0123456789") == "" {
		return "", "", fmt.Errorf(
			"it has no branch or tag named %q: correct the ref, and write a commit's hash in full",
			ref)
	}
	tag, err = chartindex.Choose(tags, ref)
	return commits["refs/tags/"+tag], tag, err
}

func (r *gitRepository) fetch(ctx context.Context, commit string) error {
	format := map[int]string{40: "sha1", 64: "sha256"}[len(commit)]
	if _, err := r.run(ctx, nil, r.limits.file, "init", "--bare", "--template=",
		"--object-format="+format); err != nil {
		return err
	}
	fetch := []string{"fetch", "--no-tags", "--no-recurse-submodules"}
	_, err := r.run(ctx, nil, r.limits.file, slices.Concat(fetch, []string{"--depth=1", "--", r.url, commit})...)
	if _, refused := errors.AsType[gitError](err); !refused {
		return err
	}
	// Some servers send only whole branches.
	if _, err := r.run(ctx, nil, r.limits.file, slices.Concat(fetch,
		[]string{"--", r.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"})...); err != nil {
		return err
	}
	if _, err := r.run(ctx, nil, r.limits.file, "cat-file", "-e", commit); err != nil {
		return fmt.Errorf(`it does not have the commit %s, as after a forced push: correct the ref or, if you trust `+
			`the change, run "clusterctl lock --upgrade"`, commit)
	}
	return nil
}

// pack returns a commit's files exactly as they were committed. `git archive` would obey the tree's attributes.
func (r *gitRepository) pack(ctx context.Context, commit string) (packed []byte, err error) {
	listed, err := r.run(ctx, nil, r.limits.file, "ls-tree", "-r", "-l", "-z", commit)
	if err != nil {
		return nil, err
	}
	type file struct {
		mode, name string
		size       int // -1 for a submodule
	}
	var files []file
	var wanted bytes.Buffer
	total := 0
	for line := range strings.FieldsFuncSeq(string(listed), func(r rune) bool { return r == 0 }) {
		details, name, _ := strings.Cut(line, "\t")
		f := file{name: name, size: -1}
		var kind, id string
		// A submodule's size is a dash.
		if _, _ = fmt.Sscan(details, &f.mode, &kind, &id, &f.size); kind == "blob" {
			wanted.WriteString(id + "\n")
			total += f.size
		}
		if files = append(files, f); total > maxUnpacked || len(files) > maxTreeFiles {
			return nil, fmt.Errorf("the commit has more than the limit of %d MiB or %d files", maxUnpacked>>20,
				maxTreeFiles)
		}
	}
	blobs, err := r.run(ctx, &wanted, 2*maxUnpacked, "cat-file", "--batch")
	if err != nil {
		return nil, err
	}
	packed = make([]byte, 0, total+len(listed))
	for _, f := range files {
		var content []byte
		if f.size >= 0 { // Each comes between a line about it and a line break.
			if _, blobs, _ = bytes.Cut(blobs, []byte("\n")); len(blobs) <= f.size {
				return nil, errors.New("git did not give all of the commit's files")
			}
			content, blobs = blobs[:f.size], blobs[f.size+1:]
		}
		packed = sources.AppendEntry(packed, f.mode, f.name, content)
	}
	return packed, nil
}
