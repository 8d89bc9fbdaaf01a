package planfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/specfile"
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
			return nil, fmt.Errorf("the saved plan was made with another value of %s, and its variables cannot be "+
				"changed: leave that variable out, or plan again", name)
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

// VarFiles says which files of variables a run was given. It holds none of their content, which may be secret.
type VarFiles struct {
	Plain []Location `json:"plain,omitempty"`
	// Secret is the number of those with sensitive variables, which are not expected to lie in a checkout.
	Secret int `json:"secret,omitempty"`
}

// LocateVarFiles describes the files for a plan that is saved at planPath.
func LocateVarFiles(files specfile.VarFiles, planPath string) VarFiles {
	v := VarFiles{Secret: len(files.Secret)}
	for _, file := range files.Plain {
		v.Plain = append(v.Plain, Locate(file.Path, planPath))
	}
	return v
}

// Complete returns the files for applying the plan at planPath. It reads the plain ones again, unless they are given.
func (v VarFiles) Complete(given specfile.VarFiles, planPath string) (specfile.VarFiles, error) {
	if len(given.Secret) != v.Secret {
		return given, fmt.Errorf("%s was made with %d --secret-var-file, and %d are given now: give the same ones",
			planPath, v.Secret, len(given.Secret))
	}
	if len(given.Plain) > 0 {
		return given, nil
	}
	for _, location := range v.Plain {
		path, err := location.Find(planPath)
		if err != nil {
			return given, fmt.Errorf("%s was made with a file of variables that is not here (%s): give each "+
				"--var-file again", planPath, cmp.Or(location.FromWorkDir, "a pipe"))
		}
		file, err := specfile.Open(path)
		if err != nil {
			return given, err
		}
		given.Plain = append(given.Plain, file)
	}
	return given, nil
}
