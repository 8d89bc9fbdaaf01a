package v1

import (
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/pkg/apis/cluster/v1/internal/dnsmasq"
)

var (
	dnsmasqFlagPattern = regexp.MustCompile(`^[a-z][A-Za-z0-9-]*$`)
	interfacePattern   = regexp.MustCompile(`^[A-Za-z0-9][\w.:-]{0,14}$`)
)

func (d *ClusterDNS) validateKubeDNS(c *Cluster, addon field) {
	if d.Corefile != "" {
		addon.child("corefile").errorf("has no effect on KubeDNS: use `provider: CoreDNS`, or remove it")
	}
	k, at := &d.KubeDNS, addon.child("kubeDNS")
	checkImage(at.child("dnsmasqImage"), k.DnsmasqImage)
	checkImage(at.child("sidecarImage"), k.SidecarImage)
	for flag, value := range k.DnsmasqFlags {
		if objection := d.objectToDnsmasqFlag(flag, value); objection != "" {
			at.child("dnsmasqFlags").key(flag).errorf("%s", objection)
		}
	}
	d.checkKubeDNSArgs(addon.child("extraArgs"))
	if c.Spec.Kubernetes != nil && slices.ContainsFunc(strings.Split(c.Spec.Kubernetes.ClusterDomain, "."), isTooLong) {
		addon.root().child("spec").child("kubernetes").child("clusterDomain").errorf("has a label of more than 63 characters, at which kube-dns exits: shorten it")
	}
	if k.DaemonSet != nil {
		if !interfacePattern.MatchString(k.DaemonSet.Interface) {
			at.child("daemonSet").child("interface").errorf("%q is not a network interface's name: write one like eth0", k.DaemonSet.Interface)
		}
		if d.Replicas > 0 {
			addon.child("replicas").errorf("has no effect on a DaemonSet: remove it, and choose the nodes with nodeSelector")
		}
	}
	mounted := map[string]bool{}
	for i, mount := range k.HostMounts {
		place := at.child("hostMounts").index(i)
		checkMountPath(place.child("path"), mount.Path)
		if mount.MountPath != mount.Path {
			checkMountPath(place.child("mountPath"), mount.MountPath)
		}
		if path.Clean(mount.MountPath) == "/" {
			place.errorf("would be mounted over the container's own files: give it a mountPath such as /host")
		}
		if mounted[path.Clean(mount.MountPath)] {
			place.errorf("%q is mounted twice: remove one, or give it another mountPath", mount.MountPath)
		}
		mounted[path.Clean(mount.MountPath)] = true
	}
}

func checkMountPath(at field, name string) {
	if !path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") || hasControl(name) {
		at.errorf("%q is not a plain absolute path: write one like /etc/localtime", name)
	}
}

func isTooLong(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }

// checkKubeDNSArgs refuses what cuts kubedns off from dnsmasq, its probes or its ConfigMap. A patch may have moved those too.
func (d *ClusterDNS) checkKubeDNSArgs(at field) {
	needed := map[string]string{"--dns-port": "10053", "--healthz-port": "8081", "--config-map": ""}
	for i, arg := range d.ExtraArgs {
		flag, value, hasValue := strings.Cut(arg, "=")
		if only, isFixed := needed[flag]; isFixed && hasValue && value != only && len(d.Patches) == 0 {
			at.index(i).errorf("%q would not match the rest of the pod: remove it, or patch the pod to match", flag)
		}
	}
}

// objectToDnsmasqFlag says why dnsmasq would exit or stop answering with a flag, if it would.
func (d *ClusterDNS) objectToDnsmasqFlag(flag, value string) string {
	k := &d.KubeDNS
	isBare := value == "" || strings.EqualFold(value, "true")
	isOff := func(flag string) bool { return strings.EqualFold(k.DnsmasqFlags[flag], "false") }
	switch {
	case !dnsmasqFlagPattern.MatchString(flag):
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
		return "cannot go with bind-interfaces, which a DaemonSet has: add `bind-interfaces: false`"
	case flag == "server" && hasColonPort(value[strings.LastIndex(value, "/")+1:]):
		return "dnsmasq takes a port after #: write it like 192.0.2.53#5353 or 2001:db8::53#5353, or use upstreams or stubDomains"
	}
	takes, known := dnsmasq.Lookup(flag)
	_, notNumber := strconv.ParseUint(strings.TrimSpace(value), 10, 32)
	switch {
	case k.DnsmasqImage != "": // another build has other flags
	case !known:
		advice := "check its spelling, or name a dnsmasqImage that has it"
		if meant := closest(flag, dnsmasq.Flags()); meant != "" {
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
