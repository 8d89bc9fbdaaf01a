package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/upup"
)

// removeHistory takes the controller's state along. It passes over what the credentials have no say over.
func (a *Applier) removeHistory(ctx context.Context) error {
	errs := []error{a.removeControllerState(ctx), cache.Remove(ctx, a.cluster.Reader, a.writer)}
	if a.History != nil {
		err := a.History.Remove(ctx)
		if err == nil {
			err = a.removeValuesNamespace(ctx)
		}
		errs = append(errs, err)
	}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, upup.ErrDenied) })...)
}

// removeValuesNamespace leaves a namespace that someone else has made, or that holds more of others' than the rights
// that they have granted on it.
func (a *Applier) removeValuesNamespace(ctx context.Context) error {
	live, err := a.cluster.Reader.Find(ctx, kubeapi.Namespaces(), "", history.ValuesNamespace)
	if live == nil || live.GetLabels()[history.Label] == "" || kubeapi.IsTerminating(live) {
		return kubeapi.Explain(err)
	}
	contents, _ := a.cluster.Contents(ctx, live) // A kind that cannot be listed is one that we have not put there.
	if slices.ContainsFunc(slices.Concat(contents[0].Foreign, contents[0].Protected), func(address string) bool {
		kind := upup.Key(address).Type()
		return kind != "Role.rbac.authorization.k8s.io" && kind != "RoleBinding.rbac.authorization.k8s.io"
	}) {
		return nil
	}
	live.SetResourceVersion("")
	if _, err := a.writer.Delete(ctx, kubeapi.Namespaces(), live); err != nil {
		return fmt.Errorf("deleting the namespace %s: %w", history.ValuesNamespace, kubeapi.Explain(err))
	}
	return nil
}

func (a *Applier) removeControllerState(ctx context.Context) error {
	var errs []error
	for _, in := range []kubeapi.Resource{kubeapi.ConfigMaps(), kubeapi.Leases()} {
		live, err := a.cluster.Reader.Get(ctx, in, metav1.NamespaceSystem, lease.Controller)
		if err == nil {
			live.SetResourceVersion("") // A leader may still be renewing it.
			_, err = a.writer.Delete(ctx, in, live)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("the controller's state: %w", kubeapi.Explain(err)))
		}
	}
	return errors.Join(errs...)
}
