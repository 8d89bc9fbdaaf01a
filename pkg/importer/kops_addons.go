package importer

import (
	"cmp"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// corefileSecret matches the options by which CoreDNS plugins take a key or a password, and a URL that holds one.
var corefileSecret = regexp.MustCompile(
	`(?i)(key|secret|token|passw|credential)\w*[ \t:=]+[^\s{]|\bclient[ \t]+\S|://[^/\s]*@`)

// usualMemoryLimit is that of cluster DNS, in kops and in the addon.
const usualMemoryLimit = "170Mi"

func (k *kops) importClusterDNS() {
	dns := k.spec.get("kubeDNS")
	provider := dns.get("provider")
	name := provider.text()
	isKubeDNS := strings.EqualFold(name, v1.ProviderKubeDNS)
	k.set(dns, section{}, addon("clusterDNS")...)
	k.set(provider, cmp.Or(name, v1.ProviderCoreDNS), addon("clusterDNS", "provider")...)
	k.setText(dns.get("serverIP"), addon("clusterDNS", "clusterIP")...)

	if isKubeDNS || !k.importCorefile(dns.get("externalCoreFile")) {
		upstreams, stubs := dns.get("upstreamNameservers"), dns.get("stubDomains")
		k.set(upstreams, upstreams.texts(), addon("clusterDNS", "upstreams")...)
		for _, domain := range stubs.mapKeys() {
			k.offer(stubs.get(domain), stubs.get(domain).texts(), addon("clusterDNS", "stubDomains", domain)...)
		}
	}
	if isKubeDNS {
		size, concurrent := dns.get("cacheMaxSize"), dns.get("cacheMaxConcurrent")
		k.set(size, size.number(), addon("clusterDNS", "cache", "size")...)
		k.set(concurrent, concurrent.number(), addon("clusterDNS", "kubeDNS", "dnsmasqFlags", "dns-forward-max")...)
	} else {
		k.importImage(dns.get("coreDNSImage"), "clusterDNS")
	}
	k.importImage(dns.get("cpaImage"), "clusterDNS", "autoscaler")
	for _, amount := range [][3]string{{"cpuRequest", "requests", "cpu"}, {"memoryRequest", "requests", "memory"},
		{"memoryLimit", "limits", "memory"}} {
		k.setText(dns.get(amount[0]), addon("clusterDNS", "resources", amount[1], amount[2])...)
	}
	request := dns.get("memoryRequest")
	if amount, err := resource.ParseQuantity(request.text()); err == nil && !dns.get("memoryLimit").exists() &&
		amount.Cmp(resource.MustParse(usualMemoryLimit)) > 0 {
		k.setText(request, addon("clusterDNS", "resources", "limits", "memory")...)
		request.note("is above the default limit of %s, so it is the limit too", usualMemoryLimit)
	}
	k.importTolerations(dns.get("tolerations"))
	dns.leaveOutRest()
}

func (k *kops) importCorefile(corefile value) bool {
	text := corefile.text()
	if corefileSecret.MatchString(text) {
		corefile.leaveOut("it seems to hold a key or a password; copy it to clusterDNS.corefile yourself")
		return false
	}
	k.set(corefile, text, addon("clusterDNS", "corefile")...)
	if text != "" && !k.isRecent {
		corefile.note("is used as written, by a much newer CoreDNS; check its plugins (proxy is now forward)")
	}
	return text != ""
}

func (k *kops) importImage(image value, path ...string) {
	if k.isRecent {
		k.setText(image, addon(append(path, "image")...)...)
	} else {
		image.leaveOut("an image for an older Kubernetes; the addon's own is used")
	}
}

func (k *kops) importTolerations(list value) {
	type toleration struct {
		Key      string `yaml:"key,omitempty"`
		Operator string `yaml:"operator,omitempty"`
		Value    string `yaml:"value,omitempty"`
		Effect   string `yaml:"effect,omitempty"`
		Seconds  *int   `yaml:"tolerationSeconds,omitempty"`
	}
	var tolerations []toleration
	for _, item := range list.items() {
		t := toleration{Key: item.get("key").text(), Operator: item.get("operator").text(),
			Value: item.get("value").text(), Effect: item.get("effect").text()}
		if seconds := item.get("tolerationSeconds"); seconds.exists() {
			t.Seconds = new(seconds.number())
		}
		tolerations = append(tolerations, t)
	}
	if len(tolerations) > 0 {
		k.offer(list, tolerations, addon("clusterDNS", "tolerations")...)
		list.note("kops uses these in place of its default tolerations; here they are added to the default ones")
	}
}

func (k *kops) importExternalDNS() {
	external := k.spec.get("externalDNS")
	switch provider := external.get("provider").text(); {
	case external.get("disable").truth(false) || strings.EqualFold(provider, "none"):
		return
	case !strings.EqualFold(provider, "external-dns"):
		external.leaveOut("clusterctl has no dns-controller addon, and publishes the API's records itself; for " +
			"Services, add addons.externalDNS")
		return
	case k.zone == "":
		external.leaveOut("the cluster has no zone for external-dns to write to")
		return
	}
	const secret = "external-dns-scaleway"
	k.set(external, v1.ExternalDNSScaleway, addon("externalDNS", "provider")...)
	k.set(external, []string{k.zone}, addon("externalDNS", "domains")...)
	if ingress := external.get("watchIngress"); !ingress.truth(true) {
		k.set(ingress, []string{"service"}, addon("externalDNS", "sources")...)
	}
	k.setText(external.get("watchNamespace"), addon("externalDNS", "watchNamespace")...)
	k.set(external, secret, addon("externalDNS", "credentialsSecret")...)
	external.note("external-dns writes to the zone at Scaleway; create the Secret kube-system/%s with the keys "+
		"SCW_ACCESS_KEY and SCW_SECRET_KEY", secret)
	external.leaveOutRest()
}

func (k *kops) importMetricsServer() {
	server := k.spec.get("metricsServer")
	if !server.get("enabled").truth(false) {
		return
	}
	k.set(server, section{}, addon("metricsServer")...)
	if insecure := server.get("insecure"); insecure.truth(true) {
		k.set(insecure, true, addon("metricsServer", "kubeletInsecureTLS")...)
	}
	k.importImage(server.get("image"), "metricsServer")
	server.leaveOutRest()
}
