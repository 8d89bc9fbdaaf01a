package export

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
)

// CheckTerraform names each addon that a Terraform configuration cannot stand for.
func CheckTerraform(cluster *v1.Cluster, graph *upup.Graph) error {
	var problems []string
	if cluster.Spec.Addons.Controller != nil {
		problems = append(problems,
			"the addon controller restores what clusterctl applied, and would not know of Terraform's "+
				"changes: turn it off")
	}
	for _, zone := range cluster.Spec.DNS.AllZones() {
		if zone.Server != "" {
			problems = append(problems, fmt.Sprintf("the zone %s has rfc2136, and the export writes records only for "+
				"Scaleway: export a spec without that zone", zone.Name))
		}
	}
	if cluster.Spec.DNS != nil && len(cluster.Spec.DNS.HostsFrom) > 0 {
		problems = append(problems,
			"dns.hostsFrom follows the status of objects, which Terraform does not: remove it, "+
				"and write those names in dns.records")
	}
	for _, task := range graph.Tasks() {
		switch m := manifestOf(task); {
		case m.Hook != nil:
			problems = append(problems,
				fmt.Sprintf("addon %s has hooks, which Terraform would not run: set `hooks: false` if it works "+
					"without them", m.Addon))
		case len(m.Generated) > 0:
			problems = append(problems,
				fmt.Sprintf("addon %s has generated values, which each export would replace: give them to the "+
					"chart as values", m.Addon))
		case task.Meta().Key.Type() == "Secret" && redact.HidesKeys(m.SensitivePaths()):
			problems = append(problems,
				fmt.Sprintf("addon %s has a Secret whose keys are encrypted too, and Terraform's variables would "+
					"show them: encrypt only the values", m.Addon))
		case len(m.Sensitive) > 0 && task.Meta().Key.Type() != "Secret":
			problems = append(problems,
				fmt.Sprintf("addon %s has secret values outside a Secret, which Terraform's plans would show: move "+
					"them into one", m.Addon))
		}
	}
	if slices.Sort(problems); len(problems) > 0 {
		return errors.New(strings.Join(slices.Compact(problems), "\n"))
	}
	return nil
}

// Terraform returns the graph as one Terraform configuration.
func Terraform(cluster *v1.Cluster, graph *upup.Graph) Output {
	m := &module{
		Output: Output{Name: "clusterctl.tf"}, names: namer{},
		standsFor: map[upup.Key][]string{}, needed: map[upup.Key]bool{}, apiNames: map[string]bool{},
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
	blocks := slices.Concat([]string{header("#", cluster.Spec.OwnerID)}, m.providers(cluster), m.variables,
		m.resources, m.upgrade())
	m.Data = hclwrite.Format([]byte(strings.Join(blocks, "\n")))
	return m.Output
}

type module struct {
	Output
	names                namer
	variables, resources []string
	// moves carry over the state of an export in which records were named by position, and Secrets were manifests.
	moves []string
	// standsFor lists what to depend on in a task's place: its resources or, if it has none, those of its dependencies.
	standsFor map[upup.Key][]string
	// apiNames holds the control plane's names so far, and unknownKinds the kinds that may have no namespaces.
	apiNames     map[string]bool
	unknownKinds []string
	// needed holds the tasks whose readiness another waits for.
	needed                             map[upup.Key]bool
	hasRecords, hasObjects, hasSecrets bool
}

func hclBlock(head string, lines ...string) string { return enclose(head+" {", lines, "}") }

func (m *module) providers(cluster *v1.Cluster) []string {
	var required, blocks []string
	if m.hasObjects {
		required = append(required, "kubernetes = "+hclValue(map[string]any{
			"source": "hashicorp/kubernetes", "version": ">= 2.23",
		}))
		settings := []string{"config_path = var.kubeconfig"}
		if k := cluster.Spec.Kubernetes; k != nil && k.Context != "" {
			settings = append(settings, "config_context = "+hclString(k.Context))
		}
		blocks = append(blocks, hclBlock(`provider "kubernetes"`, settings...)+"\n",
			hclBlock(`variable "kubeconfig"`, `description = "Path of the kubeconfig file"`, "type = string",
				`default = "~/.kube/config"`)+"\n")
	}
	if m.hasRecords {
		required = append(required, "scaleway = "+hclValue(map[string]any{
			"source": "scaleway/scaleway", "version": ">= 2.0",
		}))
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

	record, _ := task.(*dns.RecordSet)
	switch object := objectOf(task); {
	case record == nil && object == nil:
		m.standsFor[meta.Key] = dependencies
	case record != nil:
		m.hasRecords = true
		m.addRecord(record, dependencies)
	default:
		m.hasObjects = true
		if manifestOf(task).DefaultNamespace != "" {
			m.leaveScopeOpen(meta.Key.Type(), object)
		}
		m.addObject(meta.Key, object, manifestOf(task).Sensitive, metaArguments(meta, dependencies, nil))
	}
}

// ignored is a change to a resource's arguments that Terraform must not make.
type ignored struct{ arguments, why string }

func metaArguments(meta upup.Meta, dependencies []string, ignore []ignored) []string {
	var lines, arguments, comments []string
	if len(dependencies) > 0 {
		lines = append(lines, "", "depends_on = [\n"+strings.Join(dependencies, ",\n")+",\n]")
	}
	for _, i := range ignore {
		arguments, comments = append(arguments, i.arguments), append(comments, "# "+i.why)
	}
	switch {
	case meta.Lifecycle == upup.CreateOnly:
		lines = append(lines, "", hclBlock("lifecycle", "ignore_changes = all"))
	case len(ignore) > 0:
		lines = append(lines, "", strings.Join(comments, "\n"),
			hclBlock("lifecycle", "ignore_changes = ["+strings.Join(arguments, ", ")+"]"))
	}
	return lines
}

// resource adds one, and returns its address.
func (m *module) resource(key upup.Key, kind, name string, lines ...[]string) string {
	m.standsFor[key] = append(m.standsFor[key], kind+"."+name)
	m.resources = append(m.resources,
		hclBlock(fmt.Sprintf("resource %q %q", kind, name), slices.Concat(lines...)...)+"\n")
	return kind + "." + name
}

func (m *module) note(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

func (m *module) upgrade() []string {
	if len(m.moves) == 0 {
		return nil
	}
	blocks := []string{"# The rest only matters to a state that has these resources under their former addresses.\n"}
	if m.hasSecrets {
		blocks = append(blocks, hclBlock(`variable "`+importSecrets+`"`,
			`description = "Take over Secrets that exist already, as after an export that made them with `+
				`kubernetes_manifest"`,
			"type = bool", "default = false")+"\n")
	}
	return append(blocks, m.moves...)
}

func (m *module) variable(address, description string, lines ...string) string {
	name := m.names.name(address)
	lines = append([]string{"description = " + hclString(description)}, lines...)
	m.variables = append(m.variables, hclBlock(fmt.Sprintf("variable %q", name), lines...)+"\n")
	return "var." + name
}
