package chart

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
)

// Digest identifies the content of the chart and its subcharts, however they were packed.
func (c *Chart) Digest() string { return c.digest() }

func digestOf(files []*common.File) string {
	digest := sha256.New()
	byName := func(a, b *common.File) int { return cmp.Compare(a.Name, b.Name) }
	for _, file := range slices.SortedFunc(slices.Values(files), byName) {
		fmt.Fprintf(digest, "%q %d\n", file.Name, len(file.Data))
		digest.Write(file.Data)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// Mentions reports whether one of the words is in a template of the chart, or of a subchart that is on.
func (c *Chart) Mentions(words ...string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(words, func(word string) bool {
		if answer, known := c.mentions[word]; known {
			return answer
		}
		if c.load() != nil {
			return true // Its next render reports the error.
		}
		if c.mentions == nil {
			c.mentions = map[string]bool{}
		}
		c.mentions[word] = mentions(c.loaded, []byte(word))
		return c.mentions[word]
	})
}

func mentions(loaded *helm.Chart, word []byte) bool {
	return slices.ContainsFunc(loaded.Templates, func(file *common.File) bool {
		return bytes.Contains(file.Data, word)
	}) ||
		slices.ContainsFunc(loaded.Dependencies(), func(sub *helm.Chart) bool { return mentions(sub, word) })
}

// All yields the name and the content of each file.
func (f *Files) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, file := range f.all {
			if !yield(file.Name, file.Data) {
				return
			}
		}
	}
}
