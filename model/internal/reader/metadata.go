package reader

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

const (
	metadataFields = "name generateName namespace labels annotations finalizers ownerReferences " +
		"uid resourceVersion generation selfLink creationTimestamp deletionTimestamp deletionGracePeriodSeconds " +
		"managedFields"
	ownerFields = "apiVersion kind name uid controller blockOwnerDeletion"

	maxWarnings = 10 // for one object
)

// droppedFields warns of unknown fields in the metadata of a custom resource, and of the objects embedded in it. Where
// a CRD preserves unknown fields the server does not refuse them, as it does for built-in kinds, but still drops them.
func (d document) droppedFields(object *unstructured.Unstructured, root *yaml.Node) (warnings []string) {
	if kinds.IsBuiltIn(object.GroupVersionKind().GroupKind()) {
		return nil
	}
	check := func(node *yaml.Node, field, known string) {
		if node = yamlfile.Resolve(node); node.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if key := pair[0]; key.Tag != "!!merge" && !slices.Contains(strings.Fields(known), key.Value) &&
				len(warnings) < maxWarnings {
				warnings = append(warnings,
					fmt.Sprintf("%s: %s has an unknown field%s, which the server drops or rejects: check its "+
						"spelling and indentation",
						d.source(key.Line), field, quoteKey(key.Value)))
			}
		}
	}
	var visit func(node *yaml.Node)
	visit = func(node *yaml.Node) {
		node = yamlfile.Resolve(node)
		if metadata := yamlfile.Find(node, "metadata"); metadata != nil &&
			(node == root || yamlfile.Find(node, "apiVersion") != nil && yamlfile.Field(node, "kind").Tag == "!!str") {
			check(metadata, "metadata", metadataFields)
			if owners := yamlfile.Field(metadata, "ownerReferences"); owners.Kind == yaml.SequenceNode {
				for _, owner := range owners.Content {
					check(owner, "an owner reference", ownerFields)
				}
			}
		}
		for _, child := range node.Content {
			visit(child)
		}
	}
	visit(root)
	return warnings
}
