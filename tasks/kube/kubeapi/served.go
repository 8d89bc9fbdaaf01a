package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
)

// Served returns each "group/version" and "group/version/Kind" under /api or /apis. It takes one request, which the
// server answers also for a group whose own server is down.
func (c *Client) Served(ctx context.Context, root string) ([]string, error) {
	const list = "APIGroupDiscoveryList"
	answer, err := c.read(ctx, c.rest.Get().AbsPath(root), "application/json;g=apidiscovery.k8s.io;v=v2;as="+list, once)
	if err != nil {
		return nil, fmt.Errorf("the API %s does not answer: %w", root, Explain(err))
	}
	type resource struct {
		ResponseKind struct{ Kind string }
		Subresources []resource
	}
	var groups struct {
		Kind  string
		Items []struct {
			Metadata struct{ Name string }
			Versions []struct {
				Version   string
				Resources []resource
			}
		}
	}
	if err := json.Unmarshal(answer.Body, &groups); err != nil || groups.Kind != list {
		return nil, fmt.Errorf("the API %s does not answer with an %s, as Kubernetes has since 1.30", root, list)
	}
	var served []string
	for _, group := range groups.Items {
		for _, version := range group.Versions {
			name := path.Join(group.Metadata.Name, version.Version)
			served = append(served, name)
			for _, parent := range version.Resources {
				for _, r := range append(parent.Subresources, parent) {
					served = append(served, path.Join(name, r.ResponseKind.Kind))
				}
			}
		}
	}
	return served, nil
}
