// Package generated makes a chart's passwords, keys and certificates stay. It records what the template functions
// that never repeat themselves return, and gives later renders the same results. The sensitive fields that lookup finds
// in the release's own objects are kept in the same way.
//
// A call is known by its slot: the template file, the function, a keyed digest of the arguments, and how many such
// calls that run of the file has made before. Slots shift when a chart changes, and the record can be lost or out of
// date. So whenever a render is not what was last applied, or not what is live, [Values.Reconcile] does four things:
//
//  1. It traces which fields depend on each value, by rendering the chart with a stand-in for it.
//  2. It assigns each stored value to the call that now fills its fields.
//  3. It recovers each value from the live objects, which are the authority.
//  4. It pins the fields whose values cannot be read back.
package generated

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Values are one release's values, as this run changes them. One render at a time may add to them.
type Values struct {
	record.Generated
	Pins []record.Pin

	// Supplied reports a text that holds one of the entry's encrypted values. The record never has those.
	Supplied func(f record.Field, text string) bool
	// Throwaway is set if the objects are only checked.
	Throwaway bool

	stored *record.Release
	all    []*value
}

// value is a stored value, or one that this run has made.
type value struct {
	record.Value
	// fresh is set if this run has generated the value, so that another run would have a different one.
	fresh bool
	// renew has the next render generate the value again.
	renew bool
	// final is set if the value replaces the live one with the user's consent.
	final bool
	// former is the value that had these fields, if they now get this one without a new call or a new consent.
	former *record.Value
	// follows has the fields that still hold the former value. noted is set once this run has set Fields.
	follows []record.Field
	noted   bool
	// guessed is set if the value was read from a field that holds it in a changed form.
	guessed bool
	// objection says why the value must not be written without --regenerate.
	objection string
}

// Open returns the values of a stored release, which it leaves unchanged.
func Open(stored *record.Release) *Values {
	v := &Values{Generated: stored.Generated, Pins: slices.Clone(stored.Pins), stored: stored}
	if v.Secrets = maps.Clone(v.Secrets); v.Key == nil {
		v.Key = []byte(rand.Text())
	}
	if v.Created.IsZero() {
		v.Created = time.Now().UTC().Truncate(time.Second)
	}
	for _, kept := range stored.Generated.Values {
		v.all = append(v.all, &value{Value: kept, final: kept.Former != nil})
	}
	return v
}

// Resume settles the values that an unfinished run has regenerated. Unless the user asks again, or one of them has
// reached the cluster, the live values still count.
func (v *Values) Resume(asked bool, live func(record.Field) any) {
	written := func(kept *value) bool {
		return kept.final && slices.ContainsFunc(kept.Fields, func(f record.Field) bool {
			return kept.IsIn(f.Text(live(f)))
		})
	}
	if asked || slices.ContainsFunc(v.all, written) {
		return
	}
	for _, kept := range v.all {
		if kept.final {
			kept.Value, kept.final = *kept.Former, false
		}
	}
}

// Kept returns the values to store. Charts also generate values that they then drop, and those are left out.
func (v *Values) Kept() record.Generated {
	kept := v.Generated
	kept.Values = nil
	for _, each := range v.all {
		var f record.Field
		if each.Call == record.LookedUpData &&
			f.UnmarshalText([]byte(strings.TrimPrefix(each.Slot, "lookup "))) == nil && v.Supplied(f, each.Texts()[0]) {
			continue
		}
		if len(each.Fields) > 0 || !each.fresh && each.Slot != "" {
			kept.Values = append(kept.Values, each.Value)
		}
	}
	kept.Secrets = nil
	for address, data := range v.Secrets {
		data = maps.Clone(data)
		maps.DeleteFunc(data, func(key string, content any) bool {
			f := record.Field{Address: address, Path: nested.PathOf("data", key)}
			return v.Supplied(f, f.Text(content))
		})
		if len(data) > 0 {
			kept.Secrets = with(kept.Secrets, address, data)
		}
	}
	return kept
}

// ResultsDigest covers all that a render takes from the values, but for those that this run has generated.
func (v *Values) ResultsDigest() string {
	results := map[string]json.RawMessage{}
	for _, each := range slices.Backward(v.all) { // The first in a slot counts.
		if !each.fresh {
			results[each.Slot] = each.Result
		}
	}
	return v.Digest(v.Created, results)
}

func with(secrets map[upup.Key]map[string]any, address upup.Key, data map[string]any) map[upup.Key]map[string]any {
	if secrets == nil {
		secrets = map[upup.Key]map[string]any{}
	}
	secrets[address] = data
	return secrets
}

// Has reports whether [Values.Saw] has kept a field.
func (v *Values) Has(f record.Field) bool { return v.inSlot(slotOf(f)) != nil }

const digestLength = 16

func (v *Values) callOf(function string, arguments []any) string {
	digest := hmac.New(sha256.New, v.Key)
	_ = json.NewEncoder(digest).Encode(arguments) // They are text, numbers, lists of those, and certificates.
	return function + " " + hex.EncodeToString(digest.Sum(nil))[:digestLength]
}

func (v *value) function() string { return v.Call[:max(len(v.Call)-digestLength-1, 0)] }

func (v *Values) inSlot(slot string) *value {
	if i := slices.IndexFunc(v.all, func(each *value) bool { return each.Slot == slot }); i >= 0 {
		return v.all[i]
	}
	return nil
}

func (v *Values) remove(gone *value) {
	v.all = slices.DeleteFunc(v.all, func(each *value) bool { return each == gone })
}

func slotOf(f record.Field) string {
	text, _ := f.MarshalText() // It cannot fail.
	return "lookup " + string(text)
}

// Saw keeps what lookup has found in a sensitive field of one of the release's own objects.
func (v *Values) Saw(f record.Field, content any) {
	result, _ := json.Marshal(content) // It was decoded from JSON.
	kept := v.inSlot(slotOf(f))
	switch {
	case kept == nil:
		kept = &value{Value: record.Value{Call: "lookup", Slot: slotOf(f)}}
		if v.all = append(v.all, kept); f.InSecret() {
			kept.Call = record.LookedUpData
		}
	case kept.final:
		return
	}
	kept.Result = result
}

// Remember notes the data of one of the release's own Secrets. It keeps the keys that the Secret no longer has.
func (v *Values) Remember(address upup.Key, data map[string]any) {
	all := map[string]any{}
	maps.Copy(all, v.Secrets[address])
	maps.Copy(all, data)
	v.Secrets = with(v.Secrets, address, all)
}
