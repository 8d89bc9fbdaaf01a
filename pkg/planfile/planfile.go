// Package planfile stores a plan as an approval, and holds a later plan to it.
//
// Nothing in the file is ever executed. It only decides whether a plan made afresh may be.
package planfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/clusterctl/clusterctl/pkg/outfile"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	formatName     = "clusterctl-plan"
	fleetFormat    = "clusterctl-fleet-plan" // another name, or earlier releases would take it for a cluster's
	rollbackFormat = "clusterctl-rollback-plan"
	formatVersion  = 1
	maxBytes       = 512 << 20
)

// ErrNotAPlan is wrapped by the error about a file that is damaged, or something else.
var ErrNotAPlan = errors.New("is not a saved plan")

// envelope is the stored format, which docs/reference/formats.md describes. Every later release must
// read every version.
type envelope struct {
	Format   string          `json:"format"`
	Version  int             `json:"version"`
	Checksum string          `json:"checksum"`
	Plan     json.RawMessage `json:"plan"`
}

// Saved is an approved plan.
type Saved struct {
	// Name is what messages call it.
	Name     string   `json:"-"`
	Spec     Location `json:"spec"`
	Flags    Flags    `json:"flags"`
	Vars     Vars     `json:"vars,omitempty"`
	VarFiles VarFiles `json:"var_files,omitzero"`
	Owner    string   `json:"owner"`
	// Targets maps each target's name to its identity.
	Targets map[string]string `json:"targets"`
	Changes []Change          `json:"changes"`
	// Tasks holds a digest of what each task asks for, changed or not.
	Tasks map[upup.Key]string `json:"tasks"`
	// Addons holds the keys of the tasks of each addon that the plan changes. The first two releases saved none.
	Addons map[string][]upup.Key `json:"addons,omitzero"`
	Fleet  *Fleet                `json:"fleet,omitempty"`
	// Rollback is the revision that stands in for a spec. RollbackAddons has that of each addon, if they differ.
	Rollback       int            `json:"rollback,omitempty"`
	RollbackAddons map[string]int `json:"rollback_addons,omitempty"`
	Message        string         `json:"message,omitempty"`

	// narrowed is set if the plan speaks only for what it changes. One that was just shown speaks for everything, and
	// so does a rollback, which is never made in part.
	narrowed bool
}

// Change is one approved step.
type Change struct {
	Target  string        `json:"target"`
	Address upup.Key      `json:"address"`
	Action  upup.Action   `json:"action"`
	Adopts  bool          `json:"adopts,omitempty"`
	Before  upup.Document `json:"before"`
	After   upup.Document `json:"after"`
	Unknown []string      `json:"unknown,omitempty"`
	// Sensitive names the fields that change although Before and After cannot show it.
	Sensitive []string `json:"sensitive,omitempty"`
	// Cascade names what is not ours and may be lost with the change. Releases that did not show it saved none.
	Cascade []string `json:"cascade,omitempty"`
	Hook    string   `json:"hook,omitempty"`
}

// New records a plan, which must be evaluated in full and not refused.
func New(flags Flags, wanted Wanted, plan *upup.Plan) (*Saved, error) {
	tasks, err := wanted.digests()
	if err != nil {
		return nil, err
	}
	saved := &Saved{Name: "the plan that was shown", Flags: flags, Owner: wanted.Owner, Targets: map[string]string{},
		Changes: []Change{}, Tasks: tasks, Addons: changedAddons(wanted.Tasks, plan)}
	for _, target := range plan.Targets {
		saved.Targets[target.Name] = target.Identity
	}
	for _, step := range plan.Changes() {
		saved.Changes = append(saved.Changes, Change{
			step.Target, step.Address, step.Action, step.Adopts, step.Before, step.After, step.Unknown,
			sensitiveFields(step), step.Cascade, step.Hook,
		})
	}
	return saved, nil
}

func sensitiveFields(step *upup.Step) []string {
	var paths []string
	for _, field := range step.Fields {
		if field.Before.Kind == upup.Sensitive || field.After.Kind == upup.Sensitive {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

// CheckPath reports why a plan could not be saved at path, if that is so.
func CheckPath(path string) error { return fileAt(path, nil).Check() }

func fileAt(path string, data []byte) outfile.File {
	return outfile.File{Path: path, Data: data, Ours: func(existing []byte) bool {
		start := existing[:min(len(existing), 64)]
		return slices.ContainsFunc(formats(), func(name string) bool {
			return bytes.Contains(start, []byte(`"`+name+`"`))
		})
	}}
}

// Write saves the plan in one step. It replaces an earlier plan, but no other file.
func (s *Saved) Write(path string) error {
	plan, err := json.Marshal(s)
	if err != nil {
		return err
	}
	sum, err := checksum(plan)
	if err != nil {
		return err
	}
	var data bytes.Buffer
	if err := printable.WriteJSON(&data, envelope{s.format(), formatVersion, sum, plan}); err != nil {
		return err
	}
	return outfile.Write(fileAt(path, data.Bytes()))
}

func formats() []string { return []string{formatName, fleetFormat, rollbackFormat} }

func (s *Saved) format() string {
	switch {
	case s.Fleet != nil:
		return fleetFormat
	case s.Rollback != 0:
		return rollbackFormat
	}
	return formatName
}

// Read opens a saved plan.
func Read(path string) (*Saved, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	saved, err := parse(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	if saved.Name, saved.narrowed = "the saved plan "+path, saved.Rollback == 0; saved.Fleet != nil {
		for _, member := range saved.Fleet.Clusters {
			member.Plan.Name, member.Plan.narrowed = saved.Name, true
		}
	}
	return saved, nil
}

func parse(data []byte) (*Saved, error) {
	var e envelope
	err := json.Unmarshal(data, &e)
	switch isPlan := slices.Contains(formats(), e.Format); {
	case len(data) > maxBytes:
		return nil, fmt.Errorf("is larger than the %d MiB that a saved plan may have", maxBytes>>20)
	case isPlan && e.Version > formatVersion:
		return nil, fmt.Errorf("has format version %d, and this clusterctl reads version %d: upgrade it, or plan again",
			e.Version, formatVersion)
	case err != nil:
		return nil, fmt.Errorf("is damaged (%w), or %w", err, ErrNotAPlan)
	case !isPlan:
		return nil, fmt.Errorf("%w, and nor is a plan's JSON report", ErrNotAPlan)
	}
	var saved Saved
	if sum, err := checksum(e.Plan); err != nil || sum != e.Checksum || e.Version < 1 ||
		decode(e.Plan, &saved) != nil || !saved.Fleet.isWhole() {
		return nil, fmt.Errorf("is damaged: its content does not match its checksum, so it %w", ErrNotAPlan)
	}
	return &saved, nil
}

// checksum guards against damage and stray edits. It does not depend on white space, escapes or the order of keys.
func checksum(plan []byte) (string, error) {
	var value any
	if err := decode(plan, &value); err != nil {
		return "", err
	}
	return digest(value)
}

func digest(value any) (string, error) {
	data, err := json.Marshal(value)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data)), err
}

// decode keeps numbers as they are written, since a float cannot hold every integer.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
