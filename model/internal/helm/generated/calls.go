package generated

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// varying lists the functions whose results are recorded.
const varying = "randAlphaNum randAlpha randAscii randNumeric randBytes randInt shuffle uuidv4 bcrypt htpasswd " +
	"encryptAES now ago " +
	"genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey"

// Calls follows the calls of one render.
type Calls struct {
	record *Record
	files  []fileRun // those that are running, the innermost last
	made   []call

	// These are set in a render with stand-ins.
	real     *Calls
	replaces func(fresh bool) bool
}

type fileRun struct {
	name   string
	counts map[string]int
}

type call struct {
	slot string
	// position is like the slot, but does not depend on the arguments.
	position string
	value    *value
	// result and fresh are the value's at the time.
	result json.RawMessage
	fresh  bool
}

// Replay starts a render that takes its values from the record, and adds those that are missing.
func (r *Record) Replay() *Calls {
	return &Calls{record: r, files: []fileRun{{counts: map[string]int{}}}}
}

// StandIns starts a repeat of a render, in which the values that replaces picks are others, and so are those that are
// made from other arguments. It leaves the record alone, and makes no keys.
func (c *Calls) StandIns(replaces func(fresh bool) bool) *Calls {
	repeat := c.record.Replay()
	repeat.real, repeat.replaces = c, replaces
	return repeat
}

// Count returns the number of calls whose values pick picks.
func (c *Calls) Count(pick func(fresh bool) bool) (n int) {
	for _, made := range c.made {
		if pick(made.fresh) {
			n++
		}
	}
	return n
}

// Enter and Leave bracket each run of a file. Calls are counted anew in each, so a checksum that includes a Secret's
// file is one of the values that the Secret holds.
func (c *Calls) Enter(file string) { c.files = append(c.files, fileRun{file, map[string]int{}}) }
func (c *Calls) Leave()            { c.files = c.files[:len(c.files)-1] }

func (c *Calls) next(what string) string {
	file := c.files[len(c.files)-1]
	file.counts[what]++
	return fmt.Sprint(file.name, " ", what, " ", file.counts[what])
}

// Funcs returns the template functions that take the place of Sprig's.
func (c *Calls) Funcs() template.FuncMap {
	originals, funcs := sprig.TxtFuncMap(), template.FuncMap{}
	originals["now"] = func() time.Time { return time.Now().UTC() }
	for name := range strings.FieldsSeq(varying) {
		original := reflect.ValueOf(originals[name])
		// Sprig's certificate has a type that only reflection can name.
		funcs[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			return c.call(name, original, arguments)
		}).Interface()
	}
	if c.real != nil { // a stand-in is no valid certificate
		kind := reflect.TypeOf(originals["buildCustomCert"])
		funcs["buildCustomCert"] = reflect.MakeFunc(kind, func(arguments []reflect.Value) []reflect.Value {
			if results := reflect.ValueOf(originals["buildCustomCert"]).Call(arguments); results[1].IsNil() {
				return results
			}
			return resultsOf(kind, standIn(kind.Out(0), nil))
		}).Interface()
	}
	addDates(funcs, originals)
	return funcs
}

func (c *Calls) call(function string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	plain := make([]any, len(arguments))
	for i, argument := range arguments {
		plain[i] = argument.Interface()
	}
	signature, position := c.record.callOf(function, plain), c.next(function)
	if c.real != nil {
		i := slices.IndexFunc(c.real.made, func(made call) bool { return made.position == position })
		if i < 0 {
			return resultsOf(original.Type(), standIn(original.Type().Out(0), nil))
		}
		made := c.real.made[i]
		if made.value.Call != signature || c.replaces(made.fresh) {
			made.result = standIn(original.Type().Out(0), made.result)
		}
		return resultsOf(original.Type(), made.result)
	}
	slot := c.next(signature)
	v := c.record.inSlot(slot)
	if v == nil || c.record.renew && !v.fresh {
		results := original.Call(arguments)
		if len(results) > 1 && !results[1].IsNil() {
			return results
		}
		if v == nil {
			v = &value{Call: signature, Slot: slot}
			c.record.Values = append(c.record.Values, v)
		}
		v.Result, _ = json.Marshal(results[0].Interface()) // text, a number, a time or a certificate
		v.fresh = true
	}
	c.made = append(c.made, call{slot, position, v, v.Result, v.fresh})
	return resultsOf(original.Type(), v.Result)
}

// resultsOf returns a function's results from the JSON of the first.
func resultsOf(function reflect.Type, result json.RawMessage) []reflect.Value {
	first := reflect.New(function.Out(0))
	if json.Unmarshal(result, first.Interface()) != nil {
		panic("its recorded result is damaged") // the template reports that as an error
	}
	if function.NumOut() > 1 {
		return []reflect.Value{first.Elem(), reflect.Zero(function.Out(1))}
	}
	return []reflect.Value{first.Elem()}
}

// standIn returns a result that differs from the given one, which may be nil, in every part.
func standIn(kind reflect.Type, result json.RawMessage) json.RawMessage {
	other := reflect.New(kind)
	_ = json.Unmarshal(result, other.Interface()) // without one, the zero value will do
	switch value := other.Interface().(type) {
	case *time.Time:
		*value = value.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second)
	case *int:
		*value++
	case *string:
		*value = Scramble(*value)
	default:
		for _, field := range other.Elem().Fields() {
			field.SetString(Scramble(field.String()))
		}
	}
	data, _ := json.Marshal(other.Interface())
	return data
}

// Scramble returns other text of the same shape: each letter and digit gives way to the next.
func Scramble(text string) string {
	out := []byte(text)
	for i, b := range out {
		for _, class := range []string{"az", "AZ", "09"} {
			if class[0] <= b && b <= class[1] {
				out[i] = class[0] + (b-class[0]+1)%(class[1]-class[0]+1)
			}
		}
	}
	if string(out) == text {
		return text + "x"
	}
	return string(out)
}

// addDates replaces the functions that would read the clock behind now's back, or use the machine's time zone.
func addDates(funcs, originals template.FuncMap) {
	now, _ := funcs["now"].(func() time.Time)
	format, _ := originals["dateInZone"].(func(string, any, string) string)
	round, _ := originals["durationRound"].(func(any) string)
	inZone := func(layout string, date any, zone string) string {
		switch date.(type) {
		case time.Time, *time.Time, int, int32, int64:
		default:
			date = now()
		}
		return format(layout, date, strings.Replace(zone, "Local", "UTC", 1))
	}
	funcs["dateInZone"], funcs["date_in_zone"] = inZone, inZone
	funcs["date"] = func(layout string, date any) string { return inZone(layout, date, "UTC") }
	funcs["htmlDate"] = func(date any) string { return inZone(time.DateOnly, date, "UTC") }
	funcs["htmlDateInZone"] = func(date any, zone string) string { return inZone(time.DateOnly, date, zone) }
	funcs["mustToDate"] = time.Parse
	funcs["toDate"] = func(layout, text string) time.Time {
		date, _ := time.Parse(layout, text) // Sprig's ignores the error too
		return date
	}
	funcs["durationRound"] = func(duration any) string {
		if since, isTime := duration.(time.Time); isTime {
			duration = int64(now().Sub(since))
		}
		return round(duration)
	}
}
