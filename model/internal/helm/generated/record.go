// Package generated makes a chart's passwords, keys and certificates stay. It records what the template functions
// that never repeat themselves return, and gives later renders the same results.
//
// A call is known by its slot: the template file, the function, a keyed digest of the arguments, and how many such
// calls that run of the file has made before. Slots shift when a chart gains, loses, skips or moves a call, so each
// value also remembers the fields that held it, and [Calls.Rehome] hands it back to them.
package generated

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	format = 1
	// maxBytes leaves room for the rest of the Secret that a record is stored in.
	maxBytes = 1000 << 10
)

// Record is one release's values. One render at a time may use it.
type Record struct {
	Format int `json:"format"`
	// Key keys the digests of arguments, which can be passwords.
	Key    []byte   `json:"key"`
	Values []*value `json:"values"`
	// Secrets has the data of those that the chart both renders and looks up, by address. What it carries over that
	// way may come from Helm or from a person, so that no call would give it again.
	Secrets map[string]map[string]any `json:"secrets,omitempty"`

	renew bool
}

type value struct {
	// Call is the function and the digest of its arguments.
	Call string `json:"call"`
	// Slot is empty if another value has taken it.
	Slot   string          `json:"slot,omitempty"`
	Homes  []string        `json:"homes,omitempty"`
	Result json.RawMessage `json:"result"`

	fresh bool // made in this run
}

// Open reads a stored record. With none, and with an error, it returns an empty one.
func Open(stored []byte) (*Record, error) {
	empty, r := &Record{Format: format, Key: []byte(rand.Text())}, &Record{}
	if stored == nil {
		return empty, nil
	}
	switch err := json.Unmarshal(stored, r); {
	case r.Format > format:
		return empty, fmt.Errorf(
			"the record of its generated values has format %d, from a newer clusterctl: upgrade this one", r.Format)
	case err != nil || r.Format != format || slices.Contains(r.Values, nil):
		return empty, errors.New("the record of its generated values is damaged: restore its Secret in kube-system, " +
			"or delete it and regenerate them")
	}
	return r, nil
}

// Renew has each value that is asked for from now on made anew, once.
func (r *Record) Renew() { r.renew = true }

// Encode returns the record to store, or nil if it is empty. Without keepFresh it has nothing from this run: charts
// generate values that they then drop.
func (r *Record) Encode(keepFresh bool) ([]byte, error) {
	out := *r
	out.Values = slices.DeleteFunc(slices.Clone(r.Values), func(v *value) bool {
		replaced := keepFresh && !v.fresh && slices.ContainsFunc(r.Values, v.isReplacedBy)
		return v.fresh && !keepFresh || v.Slot == "" && len(v.Homes) == 0 || replaced
	})
	if len(out.Values)+len(out.Secrets) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(out)
	if len(data) > maxBytes {
		return nil, fmt.Errorf("its generated values come to more than %d KiB, which is the limit: give some of "+
			"them as values", maxBytes>>10)
	}
	return data, err
}

// isReplacedBy reports whether a call with new arguments has taken over all of a value's fields.
func (v *value) isReplacedBy(other *value) bool {
	return other.fresh && other.Call != v.Call && other.Slot != "" && len(v.Homes) > 0 &&
		slices.Equal(other.Homes, v.Homes) &&
		functionOf(other.Call) == functionOf(v.Call)
}

const digestLength = 16

func (r *Record) callOf(function string, arguments []any) string {
	digest := hmac.New(sha256.New, r.Key)
	_ = json.NewEncoder(digest).Encode(arguments) // they are text, numbers, lists of those, and certificates
	return function + " " + hex.EncodeToString(digest.Sum(nil))[:digestLength]
}

func functionOf(call string) string { return call[:max(len(call)-digestLength, 0)] }

func (r *Record) inSlot(slot string) *value {
	if i := slices.IndexFunc(r.Values, func(v *value) bool { return v.Slot == slot }); i >= 0 {
		return r.Values[i]
	}
	return nil
}

// text returns what shows that a field holds the value: a string itself, or a certificate's public part.
func (v *value) text() string {
	var text string
	var pair struct{ Cert string }
	if json.Unmarshal(v.Result, &text) != nil && json.Unmarshal(v.Result, &pair) == nil {
		return pair.Cert
	}
	return text
}

// Expiring returns a warning for each certificate that is in one of the fields, and expires within 30 days.
func (r *Record) Expiring(fields Fields, now time.Time) (warnings []string) {
	const notice = 30 * 24 * time.Hour
	for _, v := range r.Values {
		block, _ := pem.Decode([]byte(v.text()))
		if block == nil {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil || certificate.NotAfter.Sub(now) > notice {
			continue
		}
		verb := "expires"
		if certificate.NotAfter.Before(now) {
			verb = "expired"
		}
		if homes := fields.holding(v); len(homes) > 0 {
			warnings = append(warnings, fmt.Sprintf("the generated certificate in %s %s on %s", homes[0], verb,
				certificate.NotAfter.UTC().Format(time.DateOnly)))
		}
	}
	return warnings
}
