package export

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// importSecrets names the variable that turns the import blocks on. They would fail where a Secret does not exist yet.
const importSecrets = "import_secrets"

const clusterScopedKinds = "cluster_scoped_kinds"

func (m *module) addObject(key upup.Key, object *unstructured.Unstructured, sensitive []nested.Pointer, tail []string) {
	kind, name := label(key)
	address := kind + "/" + name
	if key.Type() == "Secret" {
		m.hideFields(key, address, object, sensitive)
		m.addSecret(key, address, object, tail)
		return
	}
	canonicalizeQuantities(object)
	lines := []string{"manifest = " + hclValue(object.Object)}
	if key.Type() == "Job.batch" { // the server adds labels to its pods; the first two are the provider's default
		lines = append(lines, "",
			`computed_fields = ["metadata.annotations", "metadata.labels", "spec.template.metadata.labels"]`)
	}
	if wait := readiness(key.Type(), nested.Map(object.Object, "spec")); wait != "" && m.needed[key] {
		lines = append(lines, "", hclBlock("wait", wait))
	}
	m.resource(key, "kubernetes_manifest", m.names.name(address), lines, tail)
}

// leaveScopeOpen lets a variable take the default namespace off an object whose kind only the cluster knows. The
// provider refuses a namespace on a cluster-scoped object, which kubectl would ignore.
func (m *module) leaveScopeOpen(kind string, object *unstructured.Unstructured) {
	if len(m.unknownKinds) == 0 {
		m.variables = append(m.variables, hclBlock(`variable "`+clusterScopedKinds+`"`,
			`description = "The custom kinds that have no namespaces, each as KIND.GROUP"`,
			"type = set(string)", "default = []")+"\n")
	}
	if !slices.Contains(m.unknownKinds, kind) {
		m.unknownKinds = append(m.unknownKinds, kind)
		m.note("the spec has no CRD for %s: if that kind is cluster-scoped, list it in the variable %s", kind,
			clusterScopedKinds)
	}
	nested.Map(object.Object, "metadata")["namespace"] = expression(fmt.Sprintf("contains(var.%s, %s) ? null : %s",
		clusterScopedKinds, hclString(kind), hclString(object.GetNamespace())))
}

// hideFields makes variables of what is sensitive in a Secret beside its values, such as a label that was encrypted.
func (m *module) hideFields(
	key upup.Key, address string, object *unstructured.Unstructured, sensitive []nested.Pointer,
) {
	for _, path := range nested.Paths(object.Object, sensitive) {
		if parts := path.Parts(); parts[0] != "data" && parts[0] != "stringData" {
			nested.Replace(object.Object, path, func(string, any) any {
				return expression(m.variable(address+string(path),
					fmt.Sprintf("The field %s of %s", strings.Join(parts, "."), key), "sensitive = true"))
			})
		}
	}
}

// addSecret uses the Secret's own resource type, because the plan of a kubernetes_manifest prints all its content.
func (m *module) addSecret(key upup.Key, address string, object *unstructured.Unstructured, tail []string) {
	binary := map[string]any{}
	redact.Object(object, nil, func(field string, value any) any {
		description := fmt.Sprintf("The key %s of %s", field, key)
		encoded, _ := value.(string)
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		section, entry, inMetadata := strings.Cut(field, "/")
		if inMetadata && section == "finalizers" {
			return redact.Hidden // they are left out, so they need no variable
		}
		isBinary := !inMetadata && !utf8.Valid(plain) // a Terraform string cannot hold it
		if inMetadata {
			description = fmt.Sprintf("The entry %s in the %s of %s, which may hold one of its values",
				entry, section, key)
		} else if isBinary {
			description += ", in base64"
		}
		variable := expression(m.variable(address+"/"+field, description, "type = string", "sensitive = true"))
		if isBinary {
			binary[field] = variable
		}
		return variable
	})
	text := map[string]any{}
	maps.Copy(text, nested.Map(object.Object, "data"))
	maps.Copy(text, nested.Map(object.Object, "stringData"))
	maps.DeleteFunc(text, func(field string, _ any) bool { return binary[field] != nil })

	var metadata []string
	for _, field := range slices.Sorted(maps.Keys(nested.Map(object.Object, "metadata"))) {
		if slices.Contains([]string{"annotations", "labels", "name", "namespace"}, field) {
			metadata = append(metadata, field+" = "+hclValue(nested.Value(object.Object, "metadata", field)))
		} else {
			m.note("%s: metadata.%s is left out, since kubernetes_secret_v1 has no such argument", key, field)
		}
	}
	lines := []string{hclBlock("metadata", metadata...)}
	for _, field := range []string{"type", "immutable"} {
		if value := object.Object[field]; value != nil {
			lines = append(lines, field+" = "+hclValue(value))
		}
	}
	if len(text) > 0 {
		lines = append(lines, "data = "+hclValue(text))
	}
	if len(binary) > 0 {
		lines = append(lines, "binary_data = "+hclValue(binary))
	}
	name := m.names.name(address)
	to := m.resource(key, "kubernetes_secret_v1", name, lines, tail)
	m.hasSecrets, m.moves = true, append(m.moves,
		hclBlock("removed", "from = kubernetes_manifest."+name, hclBlock("lifecycle", "destroy = false"))+"\n",
		hclBlock("import", "for_each = toset(var."+importSecrets+` ? ["true"] : [])`, "to = "+to,
			"id = "+hclString(cmp.Or(object.GetNamespace(), "default")+"/"+object.GetName()))+"\n")
}

// readiness tells the provider when an object is ready. By itself, depends_on waits only for the write.
func readiness(kind string, spec map[string]any) string {
	condition := func(name string) string { return hclBlock("condition", "type = "+hclString(name), `status = "True"`) }
	if nested.String(spec, "updateStrategy", "type") == "OnDelete" || spec["paused"] == true ||
		spec["suspend"] == true {
		return "" // by design it does not roll out or finish, and the provider would fail or time out
	}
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
