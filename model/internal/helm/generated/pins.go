package generated

import (
	"encoding/json"
	"reflect"
	"slices"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// pinFor returns a field's latest pin, or nil. The earlier ones stay, since a rollback renders the chart as it was.
func (v *Values) pinFor(f record.Field) *record.Pin {
	for i, p := range slices.Backward(v.Pins) {
		if fieldOf(p) == f {
			return &v.Pins[i]
		}
	}
	return nil
}

func fieldOf(p record.Pin) record.Field { return record.Field{Address: p.Address, Path: p.Path} }

func contentOf(p *record.Pin) (content any) {
	_ = kubejson.Unmarshal(p.Value, &content) // The record has been decoded.
	return content
}

func sum(content any) string {
	rendered, _ := json.Marshal(content) // It holds JSON values only.
	return marks.Sum(rendered)
}

// Pinned returns the content that the fields of a render get in place of what the chart has rendered.
func (v *Values) Pinned(objects Objects) map[record.Field]any {
	pinned := map[record.Field]any{}
	for _, p := range v.Pins {
		if content := objects.Content(fieldOf(p)); content != nil && p.Rendered == sum(content) {
			pinned[fieldOf(p)] = contentOf(&p)
		}
	}
	return pinned
}

// KeptPins returns the pins to store. One that holds an encrypted value is made from the live field in each run.
func (v *Values) KeptPins() []record.Pin {
	return slices.DeleteFunc(slices.Clone(v.Pins), func(p record.Pin) bool {
		return v.Supplied(fieldOf(p), fieldOf(p).Text(contentOf(&p)))
	})
}

// UnpinChecksums takes back the pins that this run has given to checksums. It is for a release without a state that
// turns out to have changed, where nobody can tell which of them still stand for the same configuration.
func (v *Values) UnpinChecksums() {
	v.Pins = slices.DeleteFunc(v.Pins, func(p record.Pin) bool {
		f := fieldOf(p)
		return f.IsChecksum(f.Text(contentOf(&p))) && !slices.ContainsFunc(v.stored.Pins, func(old record.Pin) bool {
			return fieldOf(old) == f && old.Rendered == p.Rendered
		})
	})
}

// pin holds at their live content the fields that the values cannot reproduce.
func (r *reconciler) pin() {
	objects := r.render.Objects()
	holding := r.Pinned(objects)
	for _, u := range slices.Concat(r.uses, r.renewing) {
		for _, f := range u.fields {
			rendered, live := objects.Text(f), r.render.Live(f)
			_, holds := holding[f]
			lost := u.value != nil &&
				(u.value.Lost || (&record.Value{Result: []byte(`"` + lostKey + `"`)}).IsIn(rendered))
			switch marker := u.value == nil || f.IsChecksum(rendered); {
			case marker:
				if r.Stateless && !r.Upgrading && live != nil && f.Text(live) != rendered {
					r.Pin(f, objects, live)
				}
			case !lost:
				if holds && !r.lostIn(f) { // Its value has been read back since.
					r.Pins = slices.DeleteFunc(r.Pins, func(p record.Pin) bool { return fieldOf(p) == f })
				}
			case holds && (live == nil || f.Text(live) == f.Text(holding[f])):
			default:
				r.splice(f, u)
			}
		}
	}
}

// splice pins a field to what the chart renders, with the live text in place of each value that could not be read back.
func (r *reconciler) splice(f record.Field, u *use) {
	l, earlier := r.layoutOf(f, u, r.liveText(f)), r.pinFor(f)
	_, aligned := align(l.rendered, l.spans, l.live)
	// If the text that the chart makes of the value has changed, then so has something else that goes into it.
	_, holds := r.Pinned(r.render.Objects())[f]
	same := earlier == nil || holds || r.Stateless || earlier.Lost == r.lostTexts(l)
	content, isText := r.render.Live(f), reflect.TypeOf(r.render.Objects().Content(f)) == reflect.TypeFor[string]()
	if content == nil && earlier != nil {
		content = contentOf(earlier)
	}
	text, complete := l.withLive(isLost)
	switch {
	case same && l.live != "" && complete && isText:
		if f.InSecret() {
			text = base64Of(text)
		}
		r.pinLost(f, u, text)
	case same && l.live != "" && aligned:
		r.pinLost(f, u, content)
	case u.function == "now": // A time protects nothing.
		u.value.follows = append(u.value.follows, f)
	default:
		u.value.objection = needsLostValue
	}
}

func isLost(s span) bool {
	return s.use == nil || s.use.value != nil && (s.use.value.Lost || s.use.texts()[s.part] == lostKey)
}

func (r *reconciler) lostTexts(l layout) string {
	var texts []string
	for _, s := range l.spans {
		if isLost(s) {
			texts = append(texts, l.rendered[s.from:s.to])
		}
	}
	return r.Digest(texts)
}

func (r *reconciler) pinLost(f record.Field, u *use, content any) {
	r.Pin(f, r.render.Objects(), content)
	r.pinFor(f).Lost = r.lostTexts(r.layoutOf(f, u, r.liveText(f)))
	u.value.follows = append(u.value.follows, f)
}

func (r *reconciler) lostIn(f record.Field) bool {
	return slices.ContainsFunc(r.uses, func(u *use) bool { return isIncomplete(u) && slices.Contains(u.fields, f) })
}

// Pin has a field get some content for as long as the chart renders for it what these objects have.
func (v *Values) Pin(f record.Field, rendered Objects, content any) {
	p := record.Pin{Address: f.Address, Path: f.Path, Rendered: sum(rendered.Content(f))}
	p.Value, _ = json.Marshal(content) // It was decoded from JSON.
	v.Pins = append(slices.DeleteFunc(v.Pins, func(old record.Pin) bool {
		return fieldOf(old) == f && old.Rendered == p.Rendered
	}), p)
}
