package kustomize

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/tasks/kube/cache"
)

// A build depends on nothing but what it learns of the files. So the cache has two entries for a kustomization: the
// questions that its build asked, and the objects, which open only with the same answers and contents.

// question is one thing that a build has asked about a file, by its path from the kustomization's folder.
type question struct{ Verb, Name, Answer string }

const verbResolve, verbStat, verbRead = "resolve", "stat", "read"

// builds is what the library has made of the files and, if any is encrypted, of their stand-ins.
type builds struct {
	Plain, Masked []reader.Built
	Encrypted     bool
}

// note remembers that the build that is under way has asked something.
func (s *source) note(verb, name string) {
	if q := (question{Verb: verb, Name: s.relative(name)}); s.asked != nil && !s.asked[q] {
		s.asked[q], s.questions = true, append(s.questions, q)
	}
}

func (s *source) relative(name string) string {
	relative, _ := filepath.Rel(s.root, name) // Both are absolute.
	return relative
}

// answer leaves out the encrypted values.
func (s *source) answer(q question) string {
	switch name := path.Join(s.root, q.Name); q.Verb {
	case verbResolve:
		resolved, err := s.resolve(name)
		return fmt.Sprint(s.relative(resolved), err == nil)
	case verbStat:
		return fmt.Sprint(s.isDir(name))
	default:
		file, err := s.read(name)
		return fmt.Sprintf("%x %t %t", sha256.Sum256(file.StandIn), file.Encrypted, err == nil)
	}
}

func (s *source) questionsKey() cache.Key {
	return cache.Key{Addon: s.from.Addon, Name: "files of " + s.at.Shown, Inputs: []any{s.at.Unrestricted}}
}

func (s *source) buildsKey(questions []question) cache.Key {
	inputs := []any{s.at.Unrestricted, questions}
	for _, q := range questions {
		if file := s.files[path.Join(s.root, q.Name)]; q.Verb == verbRead {
			inputs = append(inputs, file.Plain) // The questions alone must not open the entry.
		}
	}
	return cache.Key{Addon: s.from.Addon, Name: "objects of " + s.at.Shown, Inputs: inputs}
}

// fromCache returns the builds if every file is as it was. Otherwise it has the coming build's questions noted.
func (s *source) fromCache(ctx context.Context) (b builds, found bool) {
	if s.from.Cache == nil {
		return b, false
	}
	var questions []question
	if s.from.Cache.Get(ctx, s.questionsKey(), &questions) &&
		!slices.ContainsFunc(questions, func(q question) bool { return s.answer(q) != q.Answer }) &&
		s.from.Cache.Get(ctx, s.buildsKey(questions), &b) {
		return b, true
	}
	klog.V(1).InfoS("Rendered", "addon", s.from.Addon, "kustomization", s.at.Shown)
	if s.from.Cache.Writes() {
		s.asked = map[question]bool{}
	}
	return builds{}, false
}

// toCache passes over a kustomization with helmCharts, which reads files that are not noted.
func (s *source) toCache(b builds) {
	if s.asked == nil || s.renders > 0 {
		return
	}
	s.asked = nil
	for i, q := range s.questions {
		s.questions[i].Answer = s.answer(q)
	}
	s.from.Cache.Put(s.questionsKey(), s.questions)
	s.from.Cache.Put(s.buildsKey(s.questions), b)
}
