package export

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// Terraform returns the graph as one Terraform configuration.
func Terraform(cluster *v1.Cluster, graph *upup.Graph) Output {
	m := &module{
		Output: Output{Name: "clusterctl.tf"}, names: namer{},
		standsFor: map[upup.Key][]string{}, needed: map[upup.Key]bool{},
	}
	tasks := graph.Tasks()
	for _, task := range tasks {
		for _, key := range task.Meta().Needs {
			m.needed[key] = true
		}
	}
	for _, task := range tasks {
		m.add(task)
	}
	blocks := slices.Concat([]string{header("#", cluster.Spec.OwnerID)}, m.providers(cluster), m.variables, m.resources)
	m.Data = hclwrite.Format([]byte(strings.Join(blocks, "\n")))
	return m.Output
}

type module struct {
	Output
	names                namer
	variables, resources []string
	// standsFor lists what to depend on in a task's place: its resources or, if it has none, those of its dependencies.
	standsFor map[upup.Key][]string
	// needed holds the tasks whose readiness another waits for.
	needed                 map[upup.Key]bool
	hasRecords, hasObjects bool
}

func hclBlock(head string, lines ...string) string { return enclose(head+" {", lines, "}") }

func (m *module) providers(cluster *v1.Cluster) []string {
	var required, blocks []string
	if m.hasObjects {
		required = append(required, "kubernetes = "+hclValue(map[string]any{"source": "hashicorp/kubernetes", "version": ">= 2.23"}))
		settings := []string{"config_path = var.kubeconfig"}
		if k := cluster.Spec.Kubernetes; k != nil && k.Context != "" {
			settings = append(settings, "config_context = "+hclString(k.Context))
		}
		blocks = append(blocks, hclBlock(`provider "kubernetes"`, settings...)+"\n",
			hclBlock(`variable "kubeconfig"`, `description = "Path of the kubeconfig file"`, "type = string", `default = "~/.kube/config"`)+"\n")
	}
	if m.hasRecords {
		required = append(required, "scaleway = "+hclValue(map[string]any{"source": "scaleway/scaleway", "version": ">= 2.0"}))
	}
	return append([]string{hclBlock("terraform", hclBlock("required_providers", required...)) + "\n"}, blocks...)
}

func (m *module) add(task upup.Task) {
	meta := task.Meta()
	var dependencies []string
	for _, key := range meta.Dependencies() {
		dependencies = append(dependencies, m.standsFor[key]...)
	}
	slices.Sort(dependencies)
	dependencies = slices.Compact(dependencies)

	record, _ := task.(*scaleway.DNSRecord)
	switch object := objectOf(task); {
	case record == nil && object == nil:
		m.standsFor[meta.Key] = dependencies
	case record != nil:
		m.hasRecords = true
		m.addRecord(record, metaArguments(meta, dependencies, record.Placeholder))
	default:
		m.hasObjects = true
		m.addObject(meta.Key, object, metaArguments(meta, dependencies, false))
	}
}

func metaArguments(meta upup.Meta, dependencies []string, placeholder bool) []string {
	var lines []string
	if len(dependencies) > 0 {
		lines = append(lines, "", "depends_on = [\n"+strings.Join(dependencies, ",\n")+",\n]")
	}
	switch {
	case meta.Lifecycle == upup.CreateOnly:
		lines = append(lines, "", hclBlock("lifecycle", "ignore_changes = all"))
	case placeholder:
		lines = append(lines, "", "# A placeholder: the real address that replaces it must stay.", hclBlock("lifecycle", "ignore_changes = [data, ttl]"))
	}
	return lines
}

func (m *module) resource(key upup.Key, kind, address string, lines ...[]string) {
	name := m.names.name(address)
	m.standsFor[key] = append(m.standsFor[key], kind+"."+name)
	m.resources = append(m.resources, hclBlock(fmt.Sprintf("resource %q %q", kind, name), slices.Concat(lines...)...)+"\n")
}

func (m *module) variable(address, description string, lines ...string) string {
	name := m.names.name(address)
	lines = append([]string{"description = " + hclString(description)}, lines...)
	m.variables = append(m.variables, hclBlock(fmt.Sprintf("variable %q", name), lines...)+"\n")
	return "var." + name
}

// addRecord adds one resource for each value, as the provider has it.
func (m *module) addRecord(record *scaleway.DNSRecord, tail []string) {
	const kind = "scaleway_domain_record"
	key := record.Meta().Key
	_, address := label(key)
	set := []string{
		"dns_zone = " + hclString(dnsname.Unicode(record.Zone)), "name = " + hclString(record.RelativeName()),
		"type = " + hclString(string(record.Type)), "ttl = " + hclValue(record.TTL),
	}
	if record.ValuesFrom != "" {
		_, service := label(record.ValuesFrom)
		values := m.variable("values/"+address, fmt.Sprintf("Values of %s: the address of the Service %s, once it has one", key, service), "type = list(string)")
		m.resource(key, kind, address, []string{"for_each = toset(" + values + ")", ""}, set, []string{"data = each.value"}, tail)
	}
	for i, value := range record.Values {
		// The provider wants TXT without quotes, and MX without its leading number.
		_, priority := record.Data(value)
		if record.Type == dnsname.MX {
			_, value, _ = strings.Cut(value, " ")
		}
		data := []string{"data = " + hclString(value)}
		if record.Type == dnsname.MX || record.Type == dnsname.SRV {
			data = append(data, "priority = "+hclValue(priority))
		}
		// Names go by position, so that a changed value is an update, with no moment at which the name is empty.
		numbered := address
		if i > 0 {
			numbered = fmt.Sprintf("%s/%d", address, i+1)
		}
		m.resource(key, kind, numbered, set, data, tail)
	}
}

func (m *module) addObject(key upup.Key, object *unstructured.Unstructured, tail []string) {
	kind, name := label(key)
	address := kind + "/" + name
	HideSecret(object, func(field string, value any) any {
		encoded, _ := value.(string)
		description, use := fmt.Sprintf("The key %s of %s", field, key), "base64encode(%s)"
		if plain, _ := base64.StdEncoding.DecodeString(encoded); !utf8.Valid(plain) { // a Terraform string cannot hold it
			description, use = description+", in base64", "%s"
		}
		return expression(fmt.Sprintf(use, m.variable(address+"/"+field, description, "type = string", "sensitive = true")))
	})
	lines := []string{"manifest = " + hclValue(object.Object)}
	if wait := readiness(key.Type()); wait != "" && m.needed[key] {
		lines = append(lines, "", hclBlock("wait", wait))
	}
	m.resource(key, "kubernetes_manifest", address, lines, tail)
}

// readiness tells the provider when an object of a kind is ready. By itself, depends_on waits only for the write.
func readiness(kind string) string {
	condition := func(name string) string { return hclBlock("condition", "type = "+hclString(name), `status = "True"`) }
	switch kind {
	case "Deployment.apps", "DaemonSet.apps", "StatefulSet.apps":
		return "rollout = true"
	case "Job.batch":
		return condition("Complete")
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return condition("Established")
	case "APIService.apiregistration.k8s.io":
		return condition("Available")
	}
	return ""
}
