package kubeapi

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Kubeconfigs parses each kubeconfig once. That of a fleet grows with the number of members that read it.
type Kubeconfigs struct {
	parsed parallel.Memo[string, *clientcmdapi.Config]
}

// parsedOnce is kubectl's rules, with a copy of what they have loaded before.
type parsedOnce struct {
	*clientcmd.ClientConfigLoadingRules
	in *Kubeconfigs
}

func (p parsedOnce) Load() (*clientcmdapi.Config, error) {
	config, err := p.in.parsed.Get(p.ExplicitPath, p.ClientConfigLoadingRules.Load)
	return config.DeepCopy(), err
}

// Connect follows kubectl's rules. Either argument may be empty. Guessed names the current context if that was taken
// from among several.
func (k *Kubeconfigs) Connect(path, contextName string) (config *rest.Config, guessed string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: contextName}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(parsedOnce{rules, k}, overrides)

	raw, err := loader.RawConfig()
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the kubeconfig: %s: fix it, or name another in KUBECONFIG",
			withoutQuotedInput(err))
	}
	names := strings.Join(slices.Sorted(maps.Keys(raw.Contexts)), ", ")
	if len(raw.Contexts) > 0 && contextName != "" && raw.Contexts[contextName] == nil {
		return nil, "", fmt.Errorf("the kubeconfig has no context %q: set spec.kubernetes.context to one of %s",
			contextName, names)
	}
	config, err = loader.ClientConfig()
	switch {
	case err != nil && len(raw.Contexts) > 0 && contextName == "" && raw.CurrentContext == "":
		return nil, "", fmt.Errorf("the kubeconfig has no current context: set spec.kubernetes.context to one of %s",
			names)
	case err != nil && len(raw.Contexts) == 0:
		return nil, "", errors.New("no Kubernetes credentials: set KUBECONFIG, or create ~/.kube/config")
	case err != nil:
		return nil, "", fmt.Errorf("the kubeconfig is not usable: %w", err)
	}
	if contextName == "" && len(raw.Contexts) > 1 {
		guessed = raw.CurrentContext
	}
	return config, guessed, nil
}

// withoutQuotedInput cuts a parser's message where it starts to quote the file, which may be at a token or a key.
func withoutQuotedInput(err error) string {
	message := err.Error()
	for _, start := range []string{"`", " '", "key:", "value:", "{"} {
		message, _, _ = strings.Cut(message, start)
	}
	return strings.TrimRight(message, " ,:")
}
