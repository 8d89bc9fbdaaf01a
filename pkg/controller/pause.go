package controller

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
)

// Pause stops the repairs, and returns once none is under way. With paused unset it lets them go on.
func Pause(ctx context.Context, kubeconfig, kubeContext string, paused bool) error {
	_, reader, writer, err := connect(kubeconfig, kubeContext, "clusterctl-pause")
	if err != nil {
		return err
	}
	if !paused {
		return state.SetPaused(ctx, writer, "")
	}
	user, err := writer.User(ctx)
	if err != nil {
		return kubeapi.Explain(err)
	}
	if err := state.SetPaused(ctx, writer,
		fmt.Sprintf("%s, since %s", user, time.Now().UTC().Format(time.RFC3339))); err != nil {
		return err
	}
	for {
		holder, err := lease.HolderOf(ctx, reader, metav1.NamespaceSystem, lease.RunLock)
		if holder == nil || !strings.HasPrefix(holder.Name, state.HolderPrefix) {
			return err
		}
		kubeapi.Sleep(ctx, 200*time.Millisecond)
	}
}
