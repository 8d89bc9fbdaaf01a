package v1

import (
	"errors"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/layers"
)

// VarsSource is a file that holds variables. It has exactly one of its fields.
type VarsSource struct {
	// File is the path of a YAML or JSON file with a mapping of names to values, or with a ConfigMap or Secret
	// manifest. Values that SOPS has encrypted, and the values of a Secret, are sensitive.
	File string `json:"file"`
	// TerraformOutputs is the path of a file that holds the output of `terraform output -json`. An output that
	// Terraform marks as sensitive becomes a sensitive variable.
	TerraformOutputs string `json:"terraformOutputs"`
}

// VarFile is a file of variables that a run is given.
type VarFile = layers.VarFile

// takesSensitive matches the fields whose values reach only objects, where they can be hidden.
var takesSensitive = pattern(`^\.spec\.(manifests\.(values|vars)|addons\.[\w.]+\.extraArgs|` +
	`(manifests|addons\.[\w.]+)\.patches\.(patch|jsonPatch))$`)

// Revealed is a spec with the values of its sensitive variables.
type Revealed struct {
	*Cluster
	// Masked has stand-ins in their place, each of which differs from its value. It is nil if no variable is sensitive.
	Masked *Cluster
	// Unchecked means that there was no key, so that both have stand-ins.
	Unchecked bool
}

// Reveal decrypts the spec's variables. A loaded spec holds only stand-ins for the sensitive ones, so that whatever is
// made from it without this call can be shown, and needs no key.
func (c *Cluster) Reveal(with encrypted.Decrypter) (r Revealed, err error) {
	if c.stack == nil || !c.stack.HasSecrets() {
		return Revealed{Cluster: c}, nil
	}
	stack, unchecked, err := c.stack.Decrypt(with)
	if err != nil {
		return r, err
	}
	if r.Masked, err = assemble(stack, true); err != nil {
		return r, err
	}
	if r.Cluster, err = assemble(stack, false); err != nil {
		if mistake, ok := errors.AsType[FieldError](err); ok {
			return r, FieldError{File: mistake.File, Line: mistake.Line,
				Message: "the value of a sensitive variable is not valid here (the cause is hidden, because it " +
					"could show the value)"}
		}
	}
	r.Unchecked = unchecked
	return r, err
}

// Substitution returns the function that treats the references in a parsed file as the entry of spec.manifests with
// this index asks, or nil if there is nothing to do. The function returns about how many bytes it added, which is 0 if
// it changed nothing. Its error is a [FieldError] without a file. It is safe for concurrent use.
func (c *Cluster) Substitution(entry int) func(root *yaml.Node) (added int, err error) {
	vars := &layers.Vars{}
	if c.document != nil {
		vars = c.document.EntryVars(entry)
	}
	substitute := vars.RefuseReferences
	switch mode := c.Spec.Manifests[entry].Substitute; {
	case mode == SubstituteVars:
		substitute = vars.Substitute
	case mode == SubstituteFlux:
		substitute = vars.SubstituteAsFlux
	case mode == SubstituteNothing || vars.IsEmpty():
		return nil
	}
	return func(root *yaml.Node) (int, error) {
		added, problem := substitute(root)
		if problem != nil {
			return added, FieldError{Line: problem.Line, Path: problem.Path, Message: problem.Message}
		}
		return added, nil
	}
}

// UsesVar reports whether a variable has gone into the merged spec or, so far, into a file of an entry.
func (c *Cluster) UsesVar(name string) bool { return c.document != nil && c.document.Vars.Used(name) }

// AddonsHaveSensitive reports whether a sensitive variable has gone into spec.addons.
func (c *Cluster) AddonsHaveSensitive() bool { return c.document.HasSensitive(".spec.addons") }

// EntryHasSensitive reports whether a sensitive variable has gone into an entry of spec.manifests.
func (c *Cluster) EntryHasSensitive(entry int) bool {
	return c.document.HasSensitive(".spec.manifests." + strconv.Itoa(entry))
}
