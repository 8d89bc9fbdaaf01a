package generated

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// The functions whose results are recorded. Only those of the first list are ever renewed by an upgrade.
const (
	random  = "randAlphaNum randAlpha randAscii randNumeric randBytes randInt shuffle uuidv4 now ago"
	varying = random + " bcrypt htpasswd encryptAES genPrivateKey genCA genCAWithKey genSelfSignedCert " +
		"genSelfSignedCertWithKey genSignedCert genSignedCertWithKey"
)

// Calls follows the calls of one render.
type Calls struct {
	values  *Values
	renewed record.Renewed
	files   []fileRun // those that are running, the innermost last
	uses    []*use
	byPlace map[string]*use
	// readOnly leaves the values alone. A call that has none gets a result that is the same each time.
	readOnly bool

	// These are set in a render with stand-ins.
	real     *Calls
	replaces func(*use) bool
	// affected has the calls whose arguments a stand-in has changed. If it is nil, they get stand-ins too.
	affected map[*use]bool
}

type fileRun struct {
	name   string
	counts map[string]int
}

// use is a value as one render has used it.
type use struct {
	// position is like the slot, but does not depend on the arguments.
	position, slot, file, function, call string
	arguments                            []any
	// lookedUp is the field that the value is from, if lookup found it.
	lookedUp record.Field
	// value is nil if it is renewed, or was made for a render that changes nothing.
	value *value
	// result and fresh are the value's at the time.
	result json.RawMessage
	fresh  bool

	// fields depend on the value itself. inputs are the values that its arguments depend on.
	fields []record.Field
	inputs []*use
}

// Replay starts a render that takes its values from the record and the state, and adds those that are missing.
func (v *Values) Replay(renewed record.Renewed) *Calls {
	return &Calls{values: v, renewed: renewed, files: []fileRun{{counts: map[string]int{}}}, byPlace: map[string]*use{}}
}

// Probe is [Values.Replay] for a render that adds nothing.
func (v *Values) Probe(renewed record.Renewed) *Calls {
	c := v.Replay(renewed)
	c.readOnly = true
	return c
}

// StandIns starts a repeat of a render, in which the kept values are others, and so are those that are made from other
// arguments. With onlyFresh, only the values that this run has generated are. It returns how many it replaces.
func (c *Calls) StandIns(onlyFresh bool) (repeat *Calls, count int) {
	repeat = c.repeat(func(u *use) bool { return u.fresh || !onlyFresh && c.renewed[u.position] == nil })
	for _, u := range c.uses {
		if repeat.replaces(u) {
			count++
		}
	}
	return repeat, count
}

func (c *Calls) repeat(replaces func(*use) bool) *Calls {
	repeat := c.values.Probe(c.renewed)
	repeat.real, repeat.replaces = c, replaces
	return repeat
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

// LookedUp returns the content that [Values.Saw] has kept for a field.
func (c *Calls) LookedUp(f record.Field) (content any) {
	position := slotOf(f)
	source := c
	if c.real != nil {
		source = c.real
	}
	u := source.byPlace[position]
	if kept := c.values.inSlot(position); u == nil && kept != nil {
		u = &use{position: position, slot: position, call: kept.Call, lookedUp: f, value: kept, result: kept.Result,
			fresh: kept.fresh}
		c.add(u)
	} else if u == nil {
		return ""
	}
	_ = kubejson.Unmarshal(u.result, &content) // The record has been decoded.
	if c.real != nil && c.replaces(u) {
		return ScrambleContent(content)
	}
	return content
}

func (c *Calls) add(u *use) { c.uses, c.byPlace[u.position] = append(c.uses, u), u }

// Funcs returns the template functions that take the place of Sprig's.
func (c *Calls) Funcs() template.FuncMap {
	originals, funcs := sprig.TxtFuncMap(), template.FuncMap{}
	originals["now"] = func() time.Time { return time.Now().UTC() }
	if c.values.Throwaway {
		useOneKey(originals)
	}
	for name := range strings.FieldsSeq(varying) {
		original := reflect.ValueOf(originals[name])
		// Sprig's certificate has a type that only reflection can name.
		funcs[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			return c.call(name, original, arguments)
		}).Interface()
	}
	if c.real != nil { // A stand-in is no valid certificate.
		original := reflect.ValueOf(originals["buildCustomCert"])
		funcs["buildCustomCert"] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			if results := original.Call(arguments); results[1].IsNil() {
				return results
			}
			pair, _ := json.Marshal(record.Certificate{
				Cert: plainOf(arguments[0].String()), Key: plainOf(arguments[1].String()),
			})
			return resultsOf(original.Type(), pair)
		}).Interface()
	}
	addDates(funcs, originals)
	return funcs
}

func (c *Calls) call(function string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	u := &use{function: function, file: c.files[len(c.files)-1].name, position: c.next(function)}
	for _, argument := range arguments {
		u.arguments = append(u.arguments, argument.Interface())
	}
	if u.arguments == nil {
		u.arguments = []any{}
	}
	u.call = c.values.callOf(function, u.arguments)
	if c.real != nil {
		return resultsOf(original.Type(), c.standInFor(u, original.Type().Out(0)))
	}
	u.slot = c.next(u.call)
	if earlier := c.byPlace[u.position]; earlier != nil && earlier.call == u.call {
		return resultsOf(original.Type(), earlier.result)
	}
	if u.result = c.renewed[u.position]; u.result == nil {
		u.value = c.values.inSlot(u.slot)
	}
	if u.value != nil && !u.value.renew {
		u.result, u.fresh = u.value.Result, u.value.fresh
	}
	if u.result == nil && c.readOnly {
		u.result = c.values.derived(function, u.position, u.arguments)
	}
	if u.result == nil {
		if failure := c.generate(u, original, arguments); failure != nil {
			return failure
		}
	}
	c.add(u)
	return resultsOf(original.Type(), u.result)
}

// generate calls the real function, and returns its results if it fails.
func (c *Calls) generate(u *use, original reflect.Value, arguments []reflect.Value) (failure []reflect.Value) {
	var result any
	if strings.Contains(fmt.Sprint(u.arguments...), lostKey) && strings.Contains(u.function, "Cert") {
		// Nothing can be signed, but a placeholder shows where the live certificate is.
		result = record.Certificate{Cert: placeholderPEM("CERTIFICATE"), Key: placeholderPEM("PRIVATE KEY")}
	} else if results := original.Call(arguments); len(results) > 1 && !results[1].IsNil() {
		return results
	} else {
		result = results[0].Interface()
	}
	u.result, _ = json.Marshal(result) // It is text, a number, a time or a certificate.
	if u.fresh = true; c.readOnly {
		u.value = nil
		return nil
	}
	if u.value == nil {
		u.value = &value{Value: record.Value{Call: u.call, Slot: u.slot}}
		c.values.all = append(c.values.all, u.value)
	}
	u.value.Result, u.value.fresh, u.value.renew, u.value.Lost = u.result, true, false, false
	return nil
}

func placeholderPEM(kind string) string {
	return fmt.Sprintf("-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", kind, rand.Text())
}

func (c *Calls) standInFor(call *use, kind reflect.Type) json.RawMessage {
	i := slices.IndexFunc(c.real.uses, func(u *use) bool { return u.position == call.position && u.call == call.call })
	u := c.real.byPlace[call.position]
	switch {
	case i >= 0:
		u = c.real.uses[i]
	case u == nil:
		return standIn(kind, nil)
	case c.affected == nil:
		return standIn(kind, u.result)
	default:
		c.affected[u] = true
	}
	if c.replaces(u) {
		return standIn(kind, u.result)
	}
	return u.result
}

// resultsOf returns a function's results from the JSON of the first.
func resultsOf(function reflect.Type, result json.RawMessage) []reflect.Value {
	first := reflect.New(function.Out(0))
	if json.Unmarshal(result, first.Interface()) != nil {
		panic("its recorded result is damaged") // The template reports that as an error.
	}
	if function.NumOut() > 1 {
		return []reflect.Value{first.Elem(), reflect.Zero(function.Out(1))}
	}
	return []reflect.Value{first.Elem()}
}
