package v1

import (
	"cmp"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/layers"
)

const (
	// APIVersion is the apiVersion of the specs that this package reads.
	APIVersion = "clusterctl.dev/v1"
	// Kind is the kind of a spec.
	Kind = "Cluster"
	// OldestMinor is the minor version of the oldest Kubernetes that is supported.
	OldestMinor = 30
)

// Cluster describes one cluster's DNS records, addons and etcd endpoints. Loading merges in what Extends and VarsFrom
// name, and leaves both empty.
type Cluster struct {
	// APIVersion is the version of this format.
	APIVersion string `json:"apiVersion" required:"true" enum:"clusterctl.dev/v1"`
	// Kind is the kind of document.
	Kind string `json:"kind" required:"true" enum:"Cluster"`
	// Extends lists the layers that this file builds on. They are merged in order, and this file is merged last. Each
	// path is relative to this file's folder. A pattern such as apps/*/addon.yaml stands for the matching files, sorted
	// by name.
	Extends []string `json:"extends"`
	// VarsFrom lists files to read variables from. They are read in order, and this file's own vars override them.
	VarsFrom []VarsSource `json:"varsFrom"`
	// Vars sets the variables that ${vars.NAME} refers to. A later layer overrides an earlier one, a fleet overrides
	// the layers, and the command line overrides the fleet.
	Vars map[string]any `json:"vars"`
	// Metadata names the cluster.
	Metadata Metadata `json:"metadata" required:"true"`
	// Spec describes the addons and DNS records that the cluster should have.
	Spec ClusterSpec `json:"spec"`

	root     field.Field
	document *layers.Document
	stack    *layers.Stack
}

// Metadata names a cluster.
type Metadata struct {
	// Name is the cluster's DNS name, such as prod.example.com. The API and etcd names are made from it.
	Name string `json:"name" required:"true"`
}

// ClusterSpec is what should exist. After Load, a section that is off is nil.
type ClusterSpec struct {
	// OwnerID identifies this cluster in the ownership marks on its objects and records. It defaults to metadata.name.
	// When you rename a cluster, set it to the former name, so that the cluster still owns what it created.
	OwnerID string `json:"ownerID"`
	// DNS lists the zones and records to manage. Without it, clusterctl does not touch DNS.
	DNS *DNS `json:"dns"`
	// API publishes DNS records for the API server. If it has no fields, the names api, api.internal and
	// kops-controller.internal get a placeholder address.
	API *API `json:"api"`
	// Kubernetes says which Kubernetes cluster to manage. Addons, manifests and valuesFrom need this section, even if
	// it is empty.
	Kubernetes *Kubernetes `json:"kubernetes"`
	// EtcdClusters lists the etcd clusters to publish. Each gets DNS names if the spec has a dns section, and a Service
	// with endpoints if it has a kubernetes section.
	EtcdClusters []EtcdCluster `json:"etcdClusters"`
	// Addons turns on built-in addons. An addon is on when its key is present, unless it has enabled: false.
	Addons Addons `json:"addons"`
	// Manifests lists your own addons. Each is a Helm chart, a kustomization, or plain YAML or JSON.
	Manifests []Manifest `json:"manifests"`
	// History sets how many revisions the cluster keeps for the commands history and rollback.
	History History `json:"history"`
}

// History says how many revisions the cluster keeps.
type History struct {
	// Limit is the number of revisions to keep. The last successful revision is always kept as well. With 0, no
	// revisions are stored, and the existing ones are deleted.
	Limit int `json:"limit" min:"0" max:"200" default:"20"`
}

// Switch is embedded in a section that is on when its key is present, and in a list's named entry.
type Switch struct {
	// Enabled can be set to false to turn this section or entry off, as if it were not in the spec.
	Enabled *bool `json:"enabled"`
}

func (s Switch) isOff() bool { return s.Enabled != nil && !*s.Enabled }

type switched interface{ isOff() bool }

// ifEnabled returns nil for a section that says enabled: false.
func ifEnabled[T switched](section *T) *T {
	if section == nil || (*section).isOff() {
		return nil
	}
	return section
}

// Kubernetes says which cluster to talk to, and what addons need to know about it.
type Kubernetes struct {
	Switch
	// Context is the kubeconfig context to use. It defaults to the current context. If the kubeconfig has several
	// contexts, the first run against a cluster must name one.
	Context string `json:"context"`
	// Version is the cluster's Kubernetes version, such as "1.34". clusterctl uses it to choose the images of the
	// built-in addons, and checks it against the server. It defaults to 1.30, the oldest supported version.
	Version string `json:"version"`
	// ClusterDomain is the DNS suffix of the cluster's Services.
	ClusterDomain string `json:"clusterDomain" default:"cluster.local"`
	// ServiceCIDR is the cluster's range of Service addresses. The clusterDNS addon needs it, unless you set that
	// addon's clusterIP.
	ServiceCIDR netip.Prefix `json:"serviceCIDR"`
}

// pattern compiles an expression when it is first used, so that no start of the program pays for it.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var versionPattern = pattern(`^[vV]?1\.(\d{1,3})(\.\d+([-+].*)?)?$`)

// Minor returns the minor version: 34 for "1.34". A spec without this section gets the default.
func (k *Kubernetes) Minor() int {
	if k == nil {
		return OldestMinor
	}
	match := versionPattern().FindStringSubmatch(k.Version)
	if match == nil {
		return OldestMinor
	}
	minor, _ := strconv.Atoi(match[1]) // the pattern allows only three digits
	return minor
}

func (c *Cluster) setDefaults() {
	spec := &c.Spec
	c.Metadata.Name = canonicalDNSName(c.Metadata.Name)
	spec.OwnerID = cmp.Or(spec.OwnerID, c.Metadata.Name)
	for i := range spec.Manifests {
		spec.Manifests[i].Git = ifEnabled(spec.Manifests[i].Git)
	}
	if spec.Kubernetes = ifEnabled(spec.Kubernetes); spec.Kubernetes != nil {
		spec.Kubernetes.setDefaults()
	}
	c.setDNSDefaults()
	c.setAPIDefaults()
	c.setEtcdDefaults()
	c.setAddonDefaults()
}

func (c *Cluster) validate(root field.Field) {
	spec := root.Child("spec")
	checkDomain(root.Child("metadata.name"), c.Metadata.Name)
	if id := spec.Child("ownerID"); id.IsSet() && !isOwnerID(c.Spec.OwnerID) {
		id.Errorf("%q cannot be written into ownership marks: use at most 253 letters, digits, dots, hyphens "+
			"and underscores", c.Spec.OwnerID)
	}
	if c.Spec.Kubernetes != nil {
		c.Spec.Kubernetes.validate(spec.Child("kubernetes"))
	}
	c.validateDNS(spec.Child("dns"))
	c.validateAPI(spec.Child("api"))
	c.validateEtcd(spec.Child("etcdClusters"))
	c.validateAddons(spec.Child("addons"))
	c.validateManifests(spec.Child("manifests"))
}

var ownerIDPattern = pattern(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// isOwnerID counts the length itself: in the pattern, that would take a millisecond to compile.
func isOwnerID(id string) bool { return len(id) <= 253 && ownerIDPattern().MatchString(id) }

func (k *Kubernetes) setDefaults() {
	if k.Version == "" || versionPattern().MatchString(k.Version) {
		k.Version = "1." + strconv.Itoa(k.Minor())
	}
	k.ClusterDomain = canonicalName(k.ClusterDomain)
}

func (k *Kubernetes) validate(at field.Field) {
	switch {
	case !versionPattern().MatchString(k.Version):
		at.Child("version").Errorf(`%q is not a Kubernetes version: write one like "1.34"`, k.Version)
	case k.Minor() < OldestMinor:
		at.Child("version").Errorf(`Kubernetes %s is not supported: use "1.%d" or later`, k.Version, OldestMinor)
	}
	checkDomain(at.Child("clusterDomain"), k.ClusterDomain)
	if k.ServiceCIDR != k.ServiceCIDR.Masked() {
		at.Child("serviceCIDR").Errorf("%s does not start at its range's first address: did you mean %s?",
			k.ServiceCIDR, k.ServiceCIDR.Masked())
	}
}

// needsKubernetes reports a field that has no meaning while the Kubernetes target is off.
func (c *Cluster) needsKubernetes(at field.Field) {
	if c.Spec.Kubernetes == nil && !at.At("spec.kubernetes.enabled").IsRefused() {
		at.Errorf("needs a kubernetes section in the spec: add `kubernetes: {}` under spec")
	}
}

func canonicalName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func checkDomain(at field.Field, name string) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		at.Errorf("%q is not a DNS name: use letters, digits and hyphens, with dots between them", name)
	}
}

// checkLabel reports a name that Kubernetes would not take for a namespace or a Service.
func checkLabel(at field.Field, name string) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		at.Errorf("%q is not a valid name: use at most 63 lower-case letters, digits and inner hyphens", name)
	}
}
