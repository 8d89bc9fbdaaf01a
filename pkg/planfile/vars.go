package planfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ErrWithheld is wrapped by the error about variables that must be given again.
var ErrWithheld = errors.New("give each again")

// Vars are the variables that were given to a run. A value is nil if it is withheld, for being a secret.
type Vars map[string]*string

// Withheld returns the names of those without a value.
func (v Vars) Withheld() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v)), func(name string) bool { return v[name] != nil })
}

// Complete returns all the values. Those given must fill in what is withheld, and change nothing else.
func (v Vars) Complete(given map[string]string) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if saved, known := v[name]; !known || saved != nil && *saved != given[name] {
			return nil, fmt.Errorf("a saved plan keeps its own variables, and was not made with this value of %s: "+
				"leave it out, or plan again", name)
		}
		values[name] = given[name]
	}
	for name, saved := range v {
		if saved != nil {
			values[name] = *saved
		}
	}
	if len(values) < len(v) {
		return nil, fmt.Errorf("the saved plan leaves out the variables that went into secrets (%s): %w",
			strings.Join(v.Withheld(), ", "), ErrWithheld)
	}
	return values, nil
}
