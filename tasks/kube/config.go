package kube

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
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
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: contextName})

	raw, err := loader.RawConfig()
	if err != nil {
		return Connection{}, fmt.Errorf("cannot read the kubeconfig: %s: fix it, or name another in KUBECONFIG", withoutQuotedInput(err))
	}
	names := strings.Join(slices.Sorted(maps.Keys(raw.Contexts)), ", ")
	if len(raw.Contexts) > 0 && contextName != "" && raw.Contexts[contextName] == nil {
		return Connection{}, fmt.Errorf("the kubeconfig has no context %q: set spec.kubernetes.context to one of %s", contextName, names)
	}
	config, err := loader.ClientConfig()
	switch {
	case err != nil && len(raw.Contexts) > 0 && contextName == "" && raw.CurrentContext == "":
		return Connection{}, fmt.Errorf("the kubeconfig has no current context: set spec.kubernetes.context to one of %s", names)
	case err != nil && len(raw.Contexts) == 0:
		return Connection{}, errors.New("no Kubernetes credentials: set KUBECONFIG, or create ~/.kube/config")
	case err != nil:
		return Connection{}, fmt.Errorf("the kubeconfig is not usable: %w", err)
	}
	connection := Connection{Config: config}
	if contextName == "" && len(raw.Contexts) > 1 {
		connection.Guessed = raw.CurrentContext
	}
	return connection, nil
}

// withoutQuotedInput cuts a parser's message where it starts to quote the file, which may be at a token or a key.
func withoutQuotedInput(err error) string {
	message := err.Error()
	for _, start := range []string{"`", " '", "key:", "value:", "{"} {
		message, _, _ = strings.Cut(message, start)
	}
	return strings.TrimRight(message, " ,:")
}
