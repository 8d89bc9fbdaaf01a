package inventory

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	name = "clusterctl-inventory"
	key  = "inventory.json"
)

// Stored is the inventory as a cluster has it. It is empty if there is none.
type Stored struct {
	*Inventory
	configMap *unstructured.Unstructured
}

func (s Stored) Exists() bool { return s.configMap != nil }

func Read(ctx context.Context, client *kubeapi.Client) (Stored, error) {
	configMap, err := client.Get(ctx, kubeapi.ConfigMaps(), metav1.NamespaceSystem, name)
	if apierrors.IsNotFound(err) {
		return Stored{Inventory: &Inventory{}}, nil
	}
	if err != nil {
		return Stored{}, fmt.Errorf("reading the inventory: %w", kubeapi.Explain(err))
	}
	s := Stored{&Inventory{}, configMap}
	err = json.Unmarshal([]byte(nested.String(configMap.Object, "data", key)), s.Inventory)
	if s.Version <= Version && (err != nil || s.Version < 1 || s.Owner == "") {
		return Stored{}, fmt.Errorf("the ConfigMap %s/%s is damaged: restore it, or delete it to have it rebuilt "+
			"from the spec", metav1.NamespaceSystem, name)
	}
	return s, nil
}

// Write stores next unless the cluster has it already.
func (s *Stored) Write(ctx context.Context, client *kubeapi.Client, next *Inventory) error {
	content, err := json.Marshal(next)
	if err != nil || s.Exists() && nested.String(s.configMap.Object, "data", key) == string(content) {
		return err
	}
	configMap, err := kubeapi.ObjectOf(client.Apply(ctx, kubeapi.ConfigMaps(),
		&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap",
			"metadata": map[string]any{"namespace": metav1.NamespaceSystem, "name": name},
			"data":     map[string]any{key: string(content)},
		}}, true))
	if err != nil {
		return fmt.Errorf("writing the inventory: %w", err)
	}
	*s = Stored{next, configMap}
	return nil
}

func (s Stored) Delete(ctx context.Context, client *kubeapi.Client) error {
	if !s.Exists() {
		return nil
	}
	s.configMap.SetResourceVersion("") // A write whose answer was lost may have moved it.
	_, err := client.Delete(ctx, kubeapi.ConfigMaps(), s.configMap)
	return err
}
