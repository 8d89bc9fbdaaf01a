// Package state is what the controller keeps in a cluster, for itself and for the commands that ask after it.
// docs/reference/formats.md describes it, and every later release must read it.
package state

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	// HolderPrefix starts the name under which a controller holds either Lease.
	HolderPrefix = "controller "

	format           = 1
	statusAnnotation = "clusterctl.dev/controller"
	formatKey        = "format"
	pausedKey        = "paused"
	checksumsKey     = "checksums.json"
)

// Status is what the leader tells of itself. It goes with each renewal of its Lease, so telling takes no other write.
type Status struct {
	Format   int       `json:"format"`
	Revision int       `json:"revision,omitempty"`
	LastPass time.Time `json:"lastPass,omitzero"`
	// Waiting says why it stands still.
	Waiting string `json:"waiting,omitempty"`
	// Reports has the first of the differences that it leaves.
	Reports []health.Problem `json:"reports,omitempty"`
}

// Annotations returns the status as the Lease bears it.
func (s Status) Annotations() map[string]any {
	s.Format = format
	text, _ := json.Marshal(s) // strings and numbers
	return map[string]any{statusAnnotation: string(text)}
}

// Health returns what the leader last told. It is nil if the cluster shows no sign of a controller, or the credentials
// may not ask, unless one is wanted.
func Health(ctx context.Context, reader *kubeapi.Client, wanted bool) *health.Controller {
	state, _ := Read(ctx, reader)
	told := &health.Controller{Paused: state.Paused, Reports: []health.Problem{}}
	live, err := reader.Get(ctx, kubeapi.Leases(), metav1.NamespaceSystem, lease.Controller)
	if err != nil {
		if state.Paused == "" && !wanted {
			return nil
		}
		return told
	}
	var status Status
	if json.Unmarshal([]byte(live.GetAnnotations()[statusAnnotation]), &status) != nil || status.Format > format {
		status = Status{Waiting: "this clusterctl cannot read its status"}
	}
	told.Revision, told.LastPass, told.Waiting = status.Revision, status.LastPass, status.Waiting
	told.Reports = append(told.Reports, status.Reports...)
	if leader, _ := lease.HolderOf(ctx, reader, metav1.NamespaceSystem, lease.Controller); leader != nil {
		told.Leader = strings.TrimPrefix(leader.Name, HolderPrefix)
	}
	return told
}

// State outlasts every leader.
type State struct {
	// Paused says who has paused the repairs, and when.
	Paused string
	// Checksums has what the controller last wrote to, or found right in, each record set that follows the cluster.
	Checksums map[upup.Key]string
}

// Read returns an empty state if none is stored.
func Read(ctx context.Context, reader *kubeapi.Client) (State, error) {
	state := State{Checksums: map[upup.Key]string{}}
	live, err := reader.Get(ctx, kubeapi.ConfigMaps(), metav1.NamespaceSystem, lease.Controller)
	if err != nil {
		return state, ignoreNotFound(err)
	}
	if version, _ := strconv.Atoi(nested.String(live.Object, "data", formatKey)); version > format {
		return state, fmt.Errorf("%s has format %d, from a newer clusterctl: upgrade this one",
			kubeapi.AddressOf(live), version)
	}
	state.Paused = nested.String(live.Object, "data", pausedKey)
	var stored map[upup.Key]string
	// Without them it only does less.
	_ = json.Unmarshal([]byte(nested.String(live.Object, "data", checksumsKey)), &stored)
	maps.Copy(state.Checksums, stored)
	return state, nil
}

// SetPaused stops the repairs or, with an empty text, lets them go on.
func SetPaused(ctx context.Context, writer *kubeapi.Client, byWhom string) error {
	return set(ctx, writer, pausedKey, byWhom)
}

// SetChecksums replaces them all.
func SetChecksums(ctx context.Context, writer *kubeapi.Client, checksums map[upup.Key]string) error {
	text, _ := json.Marshal(checksums) // strings only
	return set(ctx, writer, checksumsKey, string(text))
}

// set leaves the other key alone, provided that each has a field manager of its own.
func set(ctx context.Context, writer *kubeapi.Client, key, value string) error {
	configMap := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{
			"namespace": metav1.NamespaceSystem, "name": lease.Controller,
		},
		"data": map[string]any{formatKey: strconv.Itoa(format), key: value},
	}}
	if _, err := writer.Apply(ctx, kubeapi.ConfigMaps(), configMap, true); err != nil {
		return fmt.Errorf("writing %s: %w", kubeapi.AddressOf(configMap), kubeapi.Explain(err))
	}
	return nil
}

func ignoreNotFound(err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("the controller's state: %w", kubeapi.Explain(err))
}
