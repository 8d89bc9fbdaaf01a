package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// scalewayPrefix starts the annotations of Scaleway's cloud controller manager. It writes one of them, id, on each
// Service that it serves.
const scalewayPrefix = "service.beta.kubernetes.io/scw-loadbalancer-"

// balancer is what a Service says to that controller.
type balancer struct {
	wanted, annotated bool
	id, ipIDs, ip     string
	private, external bool
	networks          string
}

func balancerOf(service *unstructured.Unstructured) balancer {
	annotations := service.GetAnnotations()
	flag := func(name string) bool {
		on, _ := strconv.ParseBool(annotations[scalewayPrefix+name])
		return on
	}
	set := func(name string) string {
		items := strings.Fields(strings.ReplaceAll(annotations[scalewayPrefix+name], ",", " "))
		return strings.Join(slices.Sorted(slices.Values(items)), ",")
	}
	b := balancer{
		wanted: nested.String(service.Object, "spec", "type") == "LoadBalancer",
		id:     annotations[scalewayPrefix+"id"], ipIDs: set("ip-ids"),
		private: flag("private"), external: flag("externally-managed"),
		networks: set("pn-ids") + " " + set("private-ip-ids"),
	}
	if b.ipIDs == "" {
		b.ip = nested.String(service.Object, "spec", "loadBalancerIP")
	}
	for key := range annotations {
		b.annotated = b.annotated || strings.HasPrefix(key, scalewayPrefix)
	}
	return b
}

func (b balancer) pinned() bool { return b.ipIDs != "" || b.ip != "" }

// guardLoadBalancer asks for consent to a change that costs a Service at Scaleway its address.
func guardLoadBalancer(change *Change) {
	if change.Kind() != kubeapi.ServiceKind() || change.Live == nil || change.Step.Action == upup.Create ||
		change.Step.Action == upup.NoOp ||
		nested.String(change.Live.Object, "spec", "loadBalancerClass") != "" {
		return
	}
	step, addresses := &change.Step, readiness.ExternalAddresses(change.Live)
	old := balancerOf(change.Live)
	next := old
	if next.wanted = false; step.Action == upup.Update {
		next = balancerOf(cmp.Or(change.result, change.Want))
	}
	if !old.wanted || !old.annotated && !next.annotated || len(addresses) == 0 && old.id == "" {
		return
	}
	loss, effect := old.consequence(next, addresses)
	if effect != "" {
		step.Effects = append(step.Effects, effect)
	}
	if loss != "" {
		if step.Releases = addresses; len(addresses) > 0 {
			// A pinned address may come from a sensitive value.
			shown := change.Redact(errors.New(strings.Join(addresses, ", ")))
			step.Effects = append(step.Effects,
				"at Scaleway, this can cost the load balancer its address "+shown.Error())
		}
		step.Guards = append(step.Guards, upup.Guard{Consent: upup.AllowDestructive, Reason: loss})
	}
}

// consequence says what the controller does about a change: either a loss, or an effect that needs no consent.
func (b balancer) consequence(next balancer, addresses []string) (loss, effect string) {
	const recreates = "so Scaleway deletes the load balancer and creates another"
	switch {
	case !next.wanted && b.external && next.external:
		return "", "the load balancer is managed elsewhere, so only this Service's frontends and backends are removed"
	case !next.wanted && next.pinned():
		return "", "Scaleway deletes the load balancer, and keeps its pinned IP address"
	case !next.wanted:
		return "Scaleway deletes the load balancer and releases its IP address for good; to keep the address, first " +
			"pin it with the annotation " + scalewayPrefix + "ip-ids", ""
	case b.external && !next.external:
		return "without the annotation externally-managed, Scaleway removes all other frontends and backends of the " +
			"load balancer, or makes a new one", ""
	case b.id != "" && next.id != "" && next.id != b.id:
		return "the annotation id changes, so Scaleway moves the Service to another load balancer with another IP " +
			"address, and the old one stays", ""
	case next.external:
	case b.private != next.private:
		return "the annotation private changes, " + recreates + "; a public IP address is released", ""
	case next.ipIDs != "" && next.ipIDs != b.ipIDs:
		return "the annotation ip-ids changes, " + recreates + ", unless those are exactly its present IP addresses", ""
	case next.ip != "" && next.ip != b.ip && !isOnlyIP(next.ip, addresses):
		return "spec.loadBalancerIP is not its one present IP address, " + recreates, ""
	case b.pinned() && !next.pinned():
		return "", "its IP address is no longer pinned, so Scaleway will release it when the load balancer is deleted"
	case b.networks != next.networks:
		return "", "Scaleway attaches the private networks again, so the load balancer's private addresses may change"
	}
	return "", ""
}

func isOnlyIP(ip string, addresses []string) bool {
	return slices.Equal([]string{ip}, slices.DeleteFunc(slices.Clone(addresses), func(address string) bool {
		_, err := netip.ParseAddr(address)
		return err != nil
	}))
}
