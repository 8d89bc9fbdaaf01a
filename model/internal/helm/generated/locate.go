package generated

import (
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// layout is a field's rendered and live text, decoded as far as it takes to see the values, and where each of them is.
type layout struct {
	rendered, live string
	spans          []span
	// depth says how often both were decoded.
	depth int
}

// layoutOf locates the values of a field, as seen from one of them.
func (r *reconciler) layoutOf(f record.Field, of *use, live string) layout {
	rendered, lives, depth := record.Layers(r.render.Objects().Text(f)), record.Layers(live), 0
	for i, layer := range rendered {
		if len(occurrences(of, layer, nil)) > 0 {
			depth = min(i, len(lives)-1)
			break
		}
	}
	l := layout{rendered: rendered[depth], live: lives[depth], depth: depth}
	for _, u := range slices.Concat(r.uses, r.renewing) {
		if !slices.Contains(u.fields, f) {
			continue
		}
		spans := occurrences(u, l.rendered, nil)
		if len(spans) == 0 {
			spans = r.locateByStandIn(u, f, depth)
		}
		l.spans = append(l.spans, spans...)
	}
	l.spans = inOrder(l.spans)
	return l
}

func (u *use) texts() []string { return (&record.Value{Call: u.call, Result: u.result}).Texts() }

// occurrences finds a value's texts in a field's. A short one counts only where a stand-in has made a difference.
func occurrences(u *use, text string, changed *span) (spans []span) {
	for part, plain := range u.texts() {
		for _, form := range forms() {
			written, found := form.encode(plain), len(spans)
			if written == "" || len(written) < record.Shortest && changed == nil && written != text {
				continue
			}
			for from := 0; strings.Contains(text[from:], written); {
				s := span{from: from + strings.Index(text[from:], written), use: u, part: part, decode: form.decode}
				if s.to, from = s.from+len(written), s.from+1; changed == nil ||
					s.from <= changed.from && changed.from < s.to {
					spans, from = append(spans, s), s.to
				}
			}
			if len(spans) > found {
				break
			}
		}
	}
	return spans
}

// locateByStandIn finds a value that is too short to search for, or that the chart has changed.
func (r *reconciler) locateByStandIn(u *use, f record.Field, depth int) []span {
	text := record.Layers(r.render.Objects().Text(f))[depth]
	others, _, _ := r.render.With(standInOf(r.render.Calls(), u)) // Without objects, all of the text counts.
	changed := span{to: len(text)}
	if layers := record.Layers(others.Text(f)); depth < len(layers) && layers[depth] != "" {
		changed = difference(text, layers[depth])
	}
	if spans := occurrences(u, text, &changed); len(spans) > 0 {
		return spans
	}
	// The chart may have cut something off, such as the user's name before a hash.
	if before, after, found := strings.Cut(u.texts()[0], text[changed.from:changed.to]); found &&
		changed.to-changed.from >= record.Shortest && u.function != "now" {
		// The value and its stand-in can begin or end alike by chance.
		for ; before != "" && strings.HasSuffix(text[:changed.from], before[len(before)-1:]); changed.from-- {
			before = before[:len(before)-1]
		}
		for ; after != "" && strings.HasPrefix(text[changed.to:], after[:1]); changed.to++ {
			after = after[1:]
		}
		changed.use, changed.decode = u, func(live string) string { return before + live + after }
		return []span{changed}
	}
	if changed.use = u; u.function == "now" || changed.to-changed.from > len(u.texts()[0]) {
		changed = changed.wholeWords(text)
	}
	if u.function == "now" && f.RestartsPods() || u.function == "now" && !strings.ContainsAny(text, " \n") {
		changed = span{to: len(text), use: u} // Two times can differ in digits that a stand-in leaves alone.
	}
	return []span{changed}
}

// read returns the spans of a value, with what the live text has in each. It leaves out those that it cannot find.
func (l layout) read(u *use) (spans []span, found []string) {
	all, aligned := align(l.rendered, l.spans, l.live)
	for i, s := range l.spans {
		if s.use != u {
			continue
		}
		if aligned {
			spans, found = append(spans, s), append(found, all[i])
		} else if text, ok := near(l.rendered, s, l.live); ok {
			spans, found = append(spans, s), append(found, text)
		}
	}
	return spans, found
}

// withLive returns the rendered text with what the live one has in some of the spans, encoded as the field has it. It
// is complete if each of those was found.
func (l layout) withLive(pick func(span) bool) (text string, complete bool) {
	all, aligned := align(l.rendered, l.spans, l.live)
	text, complete = l.rendered, true
	for i, s := range slices.Backward(l.spans) {
		if !pick(s) {
			continue
		}
		live, found := near(l.rendered, s, l.live)
		if aligned {
			live, found = all[i], true
		}
		text, complete = text[:s.from]+live+text[s.to:], complete && found
	}
	for range l.depth {
		text = base64Of(text)
	}
	return text, complete
}
