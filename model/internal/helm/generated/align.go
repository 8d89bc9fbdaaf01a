package generated

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// span is the part of a field's text that a value has made.
type span struct {
	from, to int
	use      *use
	// part says which of the value's texts it is. decode turns what a live field has there into that text, and is nil
	// if the chart has changed the value beyond recognition.
	part   int
	decode func(string) string
}

// form is a way in which charts write a value.
type form struct{ encode, decode func(string) string }

func asIs(text string) string     { return text }
func base64Of(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func plainOf(text string) string {
	plain, _ := base64.StdEncoding.DecodeString(text) // What is no base64 then fails to render as the live text.
	return string(plain)
}

// forms lists the exact ones first.
func forms() []form {
	return []form{
		{asIs, asIs}, {base64Of, plainOf}, {strings.TrimSpace, func(text string) string { return text + "\n" }},
		{strings.ToLower, asIs}, {strings.ToUpper, asIs},
	}
}

// difference returns the span in which two texts differ.
func difference(text, other string) (s span) {
	for s.from < min(len(text), len(other)) && text[s.from] == other[s.from] {
		s.from++
	}
	end := len(other)
	for s.to = len(text); s.to > s.from && end > s.from && text[s.to-1] == other[end-1]; s.to-- {
		end--
	}
	return s
}

func isWord(b byte) bool { return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' }

// wholeWords widens a span, since two hashes can begin or end alike by chance.
func (s span) wholeWords(text string) span {
	for s.from > 0 && isWord(text[s.from-1]) {
		s.from--
	}
	for s.to < len(text) && isWord(text[s.to]) {
		s.to++
	}
	return s
}

// inOrder sorts spans, and merges those that overlap into one that belongs to no value.
func inOrder(spans []span) (merged []span) {
	slices.SortStableFunc(spans, func(a, b span) int { return a.from - b.from })
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.from < merged[last].to {
			merged[last] = span{from: merged[last].from, to: max(s.to, merged[last].to)}
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// align returns what a live text has in place of each span, if all the rest of it is as rendered.
func align(rendered string, spans []span, live string) (found []string, aligned bool) {
	if len(spans) == 0 {
		return nil, rendered == live
	}
	rest, aligned := strings.CutPrefix(live, rendered[:spans[0].from])
	for i := 0; aligned && i < len(spans); i++ {
		s, last := spans[i], i == len(spans)-1
		between := rendered[s.to:]
		if !last {
			between = rendered[s.to:spans[i+1].from]
		}
		end := extent(rendered[s.from:s.to], rest)
		switch {
		case last:
			end = len(rest) - len(between)
		case between != "" && (end < 0 || !strings.HasPrefix(rest[end:], between)):
			end = strings.Index(rest, between)
		}
		if aligned = end > 0 && strings.HasPrefix(rest[end:], between); aligned {
			// A value of one line cannot stand for several, or a changed line would pass for a part of it.
			aligned = len(rendered) == s.to-s.from || strings.Contains(rendered[s.from:s.to], "\n") ||
				!strings.Contains(rest[:end], "\n")
			found, rest = append(found, rest[:end]), rest[end+len(between):]
		}
	}
	return found, aligned
}

// extent returns the length of a value like the model at the start of a text, or -1.
func extent(model, text string) int {
	const begin, end, dashes = "-----BEGIN ", "-----END ", "-----"
	if !strings.HasPrefix(model, begin) {
		if len(text) < len(model) {
			return -1
		}
		return len(model)
	}
	_, footer, _ := strings.Cut(text, end)
	_, after, closed := strings.Cut(footer, dashes)
	if !closed || !strings.HasPrefix(text, begin) {
		return -1
	}
	if strings.HasSuffix(model, "\n") {
		after = strings.TrimPrefix(after, "\n")
	}
	return len(text) - len(after)
}

// near finds a span's counterpart in a live text that has changed elsewhere too. It goes by the most text before and
// after the span that the two share, and gives up if that leaves more than one place.
func near(rendered string, s span, live string) (string, bool) {
	model := rendered[s.from:s.to]
	notWord := func(r rune) bool { return r > 127 || !isWord(byte(r)) }
	plain := !strings.ContainsFunc(model, notWord)
	best, bestScore, tied := "", 0, false
	for i := range len(live) {
		n := extent(model, live[i:])
		if n < 0 || plain && (i > 0 && isWord(live[i-1]) && (s.from == 0 || live[i-1] != rendered[s.from-1]) ||
			strings.ContainsFunc(live[i:i+n], notWord)) {
			continue
		}
		before, after := shared(live[:i], rendered[:s.from], true), shared(live[i+n:], rendered[s.to:], false)
		if score := before + after; before == 0 || after == 0 || score < bestScore {
			continue
		} else if candidate := live[i : i+n]; score > bestScore || candidate != best {
			best, bestScore, tied = candidate, score, score == bestScore
		}
	}
	const least = 4 // bytes of context, below which any word of the right length would do
	return best, bestScore >= least && !tied
}

// shared counts the bytes that two texts begin with or, backwards, end with. Ending together counts as one more.
func shared(a, b string, backwards bool) (n int) {
	const most = 200
	for ; n < min(len(a), len(b), most); n++ {
		if backwards && a[len(a)-1-n] != b[len(b)-1-n] || !backwards && a[n] != b[n] {
			return n
		}
	}
	if len(a) == len(b) {
		n++
	}
	return n
}

// leavesOf returns the pointers to all scalars in a JSON value.
func leavesOf(content any, at nested.Pointer) (pointers []nested.Pointer) {
	switch content := content.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			pointers = append(pointers, leavesOf(content[key], at.Child(key))...)
		}
	case []any:
		for i, item := range content {
			pointers = append(pointers, leavesOf(item, at.Child(strconv.Itoa(i)))...)
		}
	default:
		return []nested.Pointer{at}
	}
	return pointers
}
