// Package health holds what `clusterctl status` reports. The JSON form of each type is promised to scripts.
package health

import "time"

// FormatVersion is that of the JSON.
const FormatVersion = "1.0"

// Cluster is one cluster's health.
type Cluster struct {
	FormatVersion string  `json:"format_version"`
	Cluster       string  `json:"cluster"`
	Healthy       bool    `json:"healthy"`
	Addons        []Addon `json:"addons"`
	// DNS is nil if that target is off or was not read. It sums up all zones, and Zones has each.
	DNS   *Zone  `json:"dns"`
	Zones []Zone `json:"zones,omitempty"`
	// Placeholders lists the names that still wait for their real address.
	Placeholders []string `json:"placeholders"`
	Etcd         []Etcd   `json:"etcd"`
	// Lock is nil if nobody holds it.
	Lock           *Lock `json:"lock"`
	PendingChanges int   `json:"pending_changes"`
	// Controller is nil if the cluster has none.
	Controller *Controller `json:"controller"`
	// Additions leave the cluster healthy.
	Additions []Addition `json:"additions"`
	// Partial is set if the run was narrowed, so that Healthy speaks only of a part of the cluster.
	Partial bool `json:"partial,omitempty"`
	// Suspended names the addons that the spec freezes, also those that were not looked at.
	Suspended []string `json:"suspended,omitempty"`
	// UnusedRecords lists the records of generated passwords that have outlived their addon.
	UnusedRecords []string `json:"unused_records,omitempty"`
	// Warnings leave the cluster healthy. There is one for each source that is not locked.
	Warnings []string `json:"warnings,omitempty"`
	// Errors says what could not be read.
	Errors []string `json:"errors"`
	// LockRead is set if a nil Lock means that it is free.
	LockRead bool `json:"-"`
}

// NewCluster returns a report whose lists are empty and not null, since scripts iterate over them.
func NewCluster(name string) *Cluster {
	return &Cluster{
		FormatVersion: FormatVersion, Cluster: name,
		Addons: []Addon{}, Placeholders: []string{}, Etcd: []Etcd{}, Errors: []string{}, Additions: []Addition{},
	}
}

// Addon is the readiness of one addon's objects.
type Addon struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Suspended is set if the spec freezes the addon. Only those of its objects that exist are then counted.
	Suspended bool      `json:"suspended"`
	Objects   int       `json:"objects"`
	Problems  []Problem `json:"problems"`
	// Warnings are a chart's, such as of a generated certificate that expires soon. They leave it ready.
	Warnings []string `json:"warnings,omitempty"`
}

// Zone is the state of the cluster's record sets.
type Zone struct {
	Zone       string    `json:"zone"`
	RecordSets int       `json:"record_sets"`
	Problems   []Problem `json:"problems"`
}

// Etcd says whether an etcd cluster's members are published as the spec has them. etcd itself is not contacted.
type Etcd struct {
	Name      string       `json:"name"`
	Members   []EtcdMember `json:"members"`
	Published bool         `json:"published"`
	Problems  []Problem    `json:"problems"`
}

// EtcdMember is an etcd member, as the spec has it.
type EtcdMember struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// Problem is why one object or record set is not as it should be.
type Problem struct {
	Address string `json:"address"`
	Reason  string `json:"reason"`
}

// Addition is a field that someone has added to one of our objects.
type Addition struct {
	Address string `json:"address"`
	Path    string `json:"path"`
	Manager string `json:"manager"`
}

// Lock is the run that holds the cluster's lock.
type Lock struct {
	Holder string    `json:"holder"`
	Since  time.Time `json:"since"`
}

// Controller is what the controller last told of itself. It has no bearing on whether the cluster is healthy.
type Controller struct {
	// Leader is empty if no replica leads.
	Leader   string    `json:"leader"`
	Revision int       `json:"revision"`
	LastPass time.Time `json:"last_pass,omitzero"`
	// Waiting says why it stands still, and Paused who has paused it.
	Waiting string `json:"waiting"`
	Paused  string `json:"paused"`
	// Reports has the first of the differences that it leaves.
	Reports []Problem `json:"reports"`
}
