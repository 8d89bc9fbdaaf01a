package generated

import (
	"slices"
	"strings"
	"unicode"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// One field can hold many values from like calls, such as a file with a line for each user. Only the words around each
// value then tell whose it is.

// labelOf returns those words for a use, or nil if it has a field to itself or cannot be found.
func (r *reconciler) labelOf(u *use) *record.Label {
	const most = 8
	for _, f := range r.telling(u) {
		for _, text := range record.Layers(r.render.Objects().Text(f)) {
			own := occurrences(u, text, nil)
			if len(own) == 0 {
				continue
			}
			if own[0].to-own[0].from == len(text) {
				return nil
			}
			from, to := 0, len(text)
			for _, other := range r.uses {
				if other == u || !slices.Contains(other.fields, f) {
					continue
				}
				for _, s := range occurrences(other, text, nil) {
					if s.to <= own[0].from {
						from = max(from, s.to)
					} else if s.from >= own[0].to {
						to = min(to, s.from)
					}
				}
			}
			before := text[from:own[0].from]
			after, _, _ := strings.Cut(text[own[0].to:to], "\n")
			line := strings.LastIndex(before, "\n") + 1
			earlier, onLine, later := words(before[:line]), words(before[line:]), words(after)
			return &record.Label{
				Line:   onLine[max(len(onLine)-most, 0):],
				Around: slices.Concat(earlier[max(len(earlier)-most, 0):], later[:min(len(later), most)]),
			}
		}
	}
	return nil
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// likeness counts the words that two labels share. It is negative if they name different things.
func likeness(a, b *record.Label) (n int) {
	if a == nil || b == nil {
		return 0
	}
	count := func(words, others []string) (shared int) {
		for _, word := range words {
			if slices.Contains(others, word) {
				shared++
			}
		}
		return shared
	}
	if count(a.Line, b.Line) < len(a.Line) && count(b.Line, a.Line) < len(b.Line) {
		return -1
	}
	return 2*count(a.Line, b.Line) + count(a.Around, b.Around)
}
