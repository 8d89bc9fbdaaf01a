package v1

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/dnsmasq"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

// KubeDNS has the settings of kube-dns, whose pods run kubedns, dnsmasq and a sidecar that probes them.
// The overrides image, resources and extraArgs are those of kubedns.
type KubeDNS struct {
	// DnsmasqFlags maps a flag of dnsmasq, without its dashes, to its value. An empty value or true gives a
	// bare flag, and false leaves one out.
	DnsmasqFlags map[string]string `json:"dnsmasqFlags"`
	// DnsmasqImage replaces the pinned image of dnsmasq.
	DnsmasqImage string `json:"dnsmasqImage"`
	// SidecarImage replaces the pinned image of the sidecar.
	SidecarImage string `json:"sidecarImage"`
	// DaemonSet runs one pod on each selected node, in the node's own network.
	DaemonSet *KubeDNSDaemonSet `json:"daemonSet"`
	// RunAsUser is the user id of all three containers. It defaults to 1001, but in a DaemonSet dnsmasq runs as root.
	RunAsUser int64 `json:"runAsUser" min:"1" max:"2147483647"`
	// HostMounts are files and folders of the node that kubedns and dnsmasq can see.
	HostMounts []HostMount `json:"hostMounts"`
}

// KubeDNSDaemonSet runs kube-dns in the nodes' own network.
type KubeDNSDaemonSet struct {
	Switch
	// Interface is the network interface that dnsmasq binds to. It must hold the node's own address.
	Interface string `json:"interface" required:"true"`
}

// HostMount makes a path of the node visible in a container.
type HostMount struct {
	// Path is the absolute path on the node.
	Path string `json:"path" required:"true"`
	// MountPath is the path in the container. It defaults to the path on the node.
	MountPath string `json:"mountPath"`
	// ReadOnly can be set to false to let the container write to the mount.
	ReadOnly bool `json:"readOnly" default:"true"`
}

var (
	dnsmasqFlagPattern = pattern(`^[a-z][A-Za-z0-9-]*$`)
	interfacePattern   = pattern(`^[A-Za-z0-9][\w.:-]{0,14}$`)
)

func (d *ClusterDNS) validateKubeDNS(c *Cluster, addon field.Field) {
	if d.Corefile != "" {
		addon.Child("corefile").Errorf("has no effect on KubeDNS: use `provider: CoreDNS`, or remove it")
	}
	k, at := &d.KubeDNS, addon.Child("kubeDNS")
	checkImage(at.Child("dnsmasqImage"), k.DnsmasqImage)
	checkImage(at.Child("sidecarImage"), k.SidecarImage)
	for flag, value := range k.DnsmasqFlags {
		if objection := d.objectToDnsmasqFlag(flag, value); objection != "" {
			at.Child("dnsmasqFlags").Key(flag).Errorf("%s", objection)
		}
	}
	d.checkKubeDNSArgs(addon.Child("extraArgs"))
	if c.Spec.Kubernetes != nil && slices.ContainsFunc(strings.Split(c.Spec.Kubernetes.ClusterDomain, "."), isTooLong) {
		addon.At("spec.kubernetes.clusterDomain").Errorf(
			"has a label of more than 63 characters, which makes kube-dns exit: shorten it")
	}
	if k.DaemonSet != nil {
		if !interfacePattern().MatchString(k.DaemonSet.Interface) {
			at.Child("daemonSet.interface").Errorf("%q is not a network interface's name: write one like eth0",
				k.DaemonSet.Interface)
		}
		if d.Replicas > 0 {
			addon.Child("replicas").Errorf(
				"has no effect on a DaemonSet: remove it, and choose the nodes with nodeSelector")
		}
	}
	mounted := map[string]bool{}
	for i, mount := range k.HostMounts {
		place := at.Child("hostMounts").Index(i)
		checkMountPath(place.Child("path"), mount.Path)
		if mount.MountPath != mount.Path {
			checkMountPath(place.Child("mountPath"), mount.MountPath)
		}
		if path.Clean(mount.MountPath) == "/" {
			place.Errorf("would be mounted over the container's own files: give it a mountPath such as /host")
		}
		if mounted[path.Clean(mount.MountPath)] {
			place.Errorf("%q is mounted twice: remove one, or give it another mountPath", mount.MountPath)
		}
		mounted[path.Clean(mount.MountPath)] = true
	}
}

func checkMountPath(at field.Field, name string) {
	if !path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") || hasControl(name) {
		at.Errorf("%q is not a plain absolute path: write one like /etc/localtime", name)
	}
}

func isTooLong(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }

// checkKubeDNSArgs refuses what cuts kubedns off from dnsmasq, its probes or its ConfigMap. A patch may have moved
// those too.
func (d *ClusterDNS) checkKubeDNSArgs(at field.Field) {
	needed := map[string]string{"--dns-port": "10053", "--healthz-port": "8081", "--config-map": ""}
	for i, arg := range d.ExtraArgs {
		flag, value, hasValue := strings.Cut(arg, "=")
		if only, isFixed := needed[flag]; isFixed && hasValue && value != only && len(d.Patches) == 0 {
			at.Index(i).Errorf("%q would not match the rest of the pod: remove it, or patch the pod to match", flag)
		}
	}
}

// objectToDnsmasqFlag says why dnsmasq would exit or stop answering with a flag, if it would.
func (d *ClusterDNS) objectToDnsmasqFlag(flag, value string) string {
	k := &d.KubeDNS
	isBare := value == "" || strings.EqualFold(value, "true")
	isOff := func(flag string) bool { return strings.EqualFold(k.DnsmasqFlags[flag], "false") }
	switch {
	case !dnsmasqFlagPattern().MatchString(flag):
		return fmt.Sprintf("%q is not a flag's name: write it like dns-forward-max, without leading dashes", flag)
	case hasControl(value):
		return fmt.Sprintf("%q is not a flag's value: write one line of text", value)
	case flag == "cache-size" && (d.Cache.Size > 0 || !d.Cache.Enabled), flag == "max-cache-ttl" && d.Cache.TTL > 0:
		return "is set by cache too: remove one of them"
	case isOff(flag):
		return ""
	case flag == "help" || flag == "version" || flag == "test":
		return "makes dnsmasq exit at once: remove it"
	case flag == "port" && value != "53" && len(d.Patches) == 0:
		return "would take dnsmasq off port 53, where the Service and the probes expect it: remove it"
	case flag == "bind-dynamic" && k.DaemonSet != nil && !isOff("bind-interfaces"):
		return "cannot be used with bind-interfaces, which is on in a DaemonSet: add `bind-interfaces: false`"
	case flag == "server" && hasColonPort(value[strings.LastIndex(value, "/")+1:]):
		return "dnsmasq takes a port after #: write it like 192.0.2.53#5353 or 2001:db8::53#5353, or use upstreams " +
			"or stubDomains"
	}
	takes, known := dnsmasq.Lookup(flag)
	_, notNumber := strconv.ParseUint(strings.TrimSpace(value), 10, 32)
	switch {
	case k.DnsmasqImage != "": // another build has other flags
	case !known:
		advice := "check its spelling, or name a dnsmasqImage that has it"
		if meant := suggest.Closest(flag, dnsmasq.Flags()); meant != "" {
			advice = fmt.Sprintf("did you mean %q?", meant)
		}
		return "the default image's dnsmasq has no such flag: " + advice
	case takes == dnsmasq.Nothing && !isBare:
		return "takes no value: write true, or false to leave it out"
	case takes == dnsmasq.Text && isBare:
		return "needs a value: give one"
	case takes == dnsmasq.Number && notNumber != nil:
		return fmt.Sprintf("%q is not a whole number: write digits only, without a unit", value)
	}
	return ""
}

func hasColonPort(server string) bool {
	_, err := netip.ParseAddrPort(server)
	return err == nil
}
