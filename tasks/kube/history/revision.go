// Package history stores what runs wanted and changed, as revisions in the cluster's own Secrets. It knows no task
// type. docs/reference/formats.md describes the format, and every later release must read it.
package history

import (
	"maps"
	"time"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
)

const format = 2

// Outcome is how a revision's run ended.
type Outcome string

const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Interrupted is stored first, so it is what a killed run leaves.
	Interrupted Outcome = "interrupted"
	// Running and Unreadable are found, never stored.
	Running    Outcome = "running"
	Unreadable Outcome = "unreadable"
)

// Revision is one run that changed something.
type Revision struct {
	Format  int       `json:"format"`
	Number  int       `json:"revision"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Commit  string    `json:"commit,omitempty"`
	Message string    `json:"message,omitempty"`
	// Command is "update", "rollback", "delete" or "disown". A rollback went back To a revision.
	Command string `json:"command"`
	To      int    `json:"to,omitempty"`
	// Narrowed is set if the run was for some addons only.
	Narrowed bool `json:"narrowed,omitempty"`
	// Gap is set if a run that stored no revision came between this one and the one before.
	Gap bool `json:"gap,omitempty"`
	// RecordsInherited is set if the run left DNS out, so that the record sets are as an earlier revision had them.
	RecordsInherited bool `json:"recordsInherited,omitempty"`
	// Partial is set if the run could not tell all that the cluster has.
	Partial bool    `json:"partial,omitempty"`
	Outcome Outcome `json:"outcome"`
	// Addons is by name. Format 1 lacks it, so read it through [Store.AddonsOf].
	Addons map[string]Addon `json:"addons,omitempty"`
	// Timeouts has those of the addons that have their own, as the spec spells them.
	Timeouts map[string]string `json:"timeouts,omitempty"`
	// Unfinished has the first of the changes that were not made, or did not become ready.
	Unfinished []Unfinished   `json:"unfinished,omitempty"`
	Summary    map[string]int `json:"summary,omitempty"`
	Cluster    Cluster        `json:"cluster"`
	// Checksums has what was written to each record set that takes its values from the cluster.
	Checksums map[upup.Key]string `json:"checksums,omitempty"`
	// Digest sums up Cluster and the tasks, without their sensitive values.
	Digest string `json:"digest"`
	// Layers give the tasks, each laid over those before it.
	Layers  []blob `json:"layers"`
	Changed blob   `json:"changes,omitempty"`

	// Err is set if the revision is damaged, or of a newer format. Then only Number can be relied on.
	Err error `json:"-"`

	own parts // those in its own Secret
}

// Unfinished is how far a change has come.
type Unfinished struct {
	Address upup.Key   `json:"address"`
	State   upup.State `json:"state"`
}

// Readable reports a revision that is whole, and of a known format.
func Readable(r *Revision) bool { return r.Err == nil }

// Good reports whether a revision describes a state that the cluster was in.
func (r *Revision) Good() bool { return r != nil && r.Outcome == Succeeded && !r.Partial }

// Cluster is what a run needs of a spec beyond its tasks.
type Cluster struct {
	Name    string `json:"name"`
	Owner   string `json:"owner"`
	Version string `json:"version"`
	DNS
	Suspended []string `json:"suspended,omitempty"`
	Limit     int      `json:"limit"`
}

// DNS is where a revision's record sets are. The first zone's fields stand beside the others, as they did when it was
// the only one.
type DNS struct {
	Zone        string       `json:"zone,omitempty"`
	RecordQuota int          `json:"recordQuota,omitempty"`
	Server      string       `json:"server,omitempty"`
	Key         string       `json:"key,omitempty"`
	Zones       []tasks.Zone `json:"zones,omitempty"`
	HostsFrom   []string     `json:"hostsFrom,omitempty"`
}

// NewDNS returns the stored form of one or more zones.
func NewDNS(zones []tasks.Zone, hostsFrom []string) DNS {
	first := zones[0]
	return DNS{first.Name, first.RecordQuota, first.Server, first.Key, zones[1:], hostsFrom}
}

// AllZones undoes [NewDNS]. It returns none for the zero value.
func (d DNS) AllZones() []tasks.Zone {
	if d.Zone == "" {
		return nil
	}
	return append([]tasks.Zone{{Name: d.Zone, RecordQuota: d.RecordQuota, Server: d.Server, Key: d.Key}}, d.Zones...)
}

// Tasks are what a run wanted, by address.
type Tasks map[upup.Key]Task

// Records returns the record sets among the tasks.
func (t Tasks) Records() Tasks {
	records := maps.Clone(t)
	maps.DeleteFunc(records, func(_ upup.Key, task Task) bool { return task.Type != "DNSRecord" })
	return records
}

// Task is one task as it is stored.
type Task = tasks.Stored
