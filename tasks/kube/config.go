package kube

import (
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// Connection says which cluster to talk to, and as whom.
type Connection struct {
	Config *rest.Config
	// Guessed names the kubeconfig's current context if it was taken from among several without being asked for.
	// A cluster that nobody manages yet is then refused.
	Guessed string
}

// LoadConnection follows kubectl's rules: the given file, else KUBECONFIG, else ~/.kube/config, else the pod's own
// service account. Either argument may be empty.
func LoadConnection(kubeconfig, contextName string) (Connection, error) {
	config, guessed, err := new(kubeapi.Kubeconfigs).Connect(kubeconfig, contextName)
	return Connection{config, guessed}, err
}
