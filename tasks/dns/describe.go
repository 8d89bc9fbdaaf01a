package dns

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

func (r *RecordSet) document() upup.Document {
	document := upup.Document{"name": r.Name, "type": string(r.Type), "ttl": int64(r.TTL), "values": nil}
	var values []any
	for _, value := range r.Values {
		values = append(values, value)
		document["values"] = values
		if r.Type.IsAddress() && isPlaceholder(value) {
			document["placeholder"] = true
		}
	}
	return document
}

func (s *liveSet) document() upup.Document {
	if !s.exists() {
		return nil
	}
	return s.task().document()
}

// fields lists what differs between a live set and want, which is nil for a deletion.
func fields(live *liveSet, want *RecordSet) []upup.Field {
	values, ttl := upup.Field{Path: "values"}, upup.Field{Path: "ttl"}
	if live.exists() {
		values.Before, ttl.Before = jsonValue(live.values()), jsonValue(live.ttl())
	}
	if want != nil {
		values.After, ttl.After = jsonValue(want.Values), jsonValue(want.TTL)
		if want.Values == nil {
			values.After = upup.Value{Kind: upup.Unknown, Text: string(want.ValuesFrom)}
		}
		if i := slices.IndexFunc(live.records, func(r Record) bool { return r.TTL != want.TTL }); i >= 0 {
			ttl.Before = jsonValue(live.records[i].TTL)
		}
	}
	name := upup.Field{Path: "name"}
	if text := dnsname.Unicode(live.name); text != live.name { // the address shows only punycode
		shown := upup.Value{Kind: upup.String, Text: text}
		if live.exists() {
			name.Before = shown
		}
		if want != nil {
			name.After = shown
		}
	}
	return slices.DeleteFunc([]upup.Field{name, values, ttl}, func(f upup.Field) bool { return f.Before == f.After })
}

func jsonValue[T []string | uint32](value T) upup.Value {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // neither type can fail
	return upup.Value{Kind: upup.JSON, Text: strings.TrimSpace(text.String())}
}

// origin names what decides the values.
func (r *RecordSet) origin() string {
	switch {
	case r.FromNodes:
		return "the spec or the nodes"
	case r.From.Host != nil:
		return "the spec or the address of " + string(r.From.Host.Objects[0])
	case r.ValuesFrom != "":
		return "the spec or the Service's address"
	default:
		return "the spec"
	}
}

// why tells the spec's changes from other people's, by the checksum of what we last wrote.
func why(live *liveSet, want *RecordSet, differences []upup.Field) (text string, drift bool) {
	source := want.origin()
	switch last := live.lastChecksum(); {
	case !live.marked() && !live.exists():
		return "new in the spec", false
	case !live.marked():
		return "new in the spec, and already in the zone", false
	case !live.exists():
		return "someone deleted the live record, or a run stopped before it was written", true
	case len(differences) == 0:
		return "its ownership record is out of date", false
	case want.Values == nil:
		return "the Service's address is not known yet; the record stays as it is until then", false
	case last == "":
		return source + " changed, or someone changed the live record (clusterctl cannot tell which)", false
	case last == live.task().checksum() && !slices.ContainsFunc(live.records, func(r Record) bool {
		return r.TTL != live.ttl()
	}):
		return source + " changed", false
	case last == want.checksum():
		return "someone changed the live record", true
	default:
		return source + " changed, and someone changed the live record too", true
	}
}

func effects(live *liveSet, want *RecordSet, differences []upup.Field) []string {
	switch {
	case want.Placeholder:
		return []string{"a placeholder until the real address is published; it never overwrites a real address"}
	case live.exists() && len(differences) > 0:
		return []string{cacheEffect(live)}
	default:
		return nil
	}
}

func cacheEffect(live *liveSet) string {
	return fmt.Sprintf("old answers stay cached for %d seconds", live.ttl())
}
