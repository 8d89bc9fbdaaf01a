package clusterctl_test

import (
	"context"
	"fmt"
	"log"

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
)

func Example() {
	ctx := context.Background()
	spec, err := clusterctl.Load("docs/examples/dns-only.yaml")
	if err != nil {
		log.Fatal(err)
	}
	world, err := sandbox.Start(ctx, sandbox.Options{Zones: []string{"example.com"}, NoKubernetes: true})
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	opts := clusterctl.Options{ // leave both out to use your own credentials
		Kubeconfig: world.Kubeconfig,
		Scaleway: &scaleway.Credentials{APIURL: world.DNS.URL, AccessKey: world.DNS.AccessKey,
			SecretKey: world.DNS.SecretKey},
	}
	for range 2 {
		if result, err := clusterctl.Update(ctx, spec, opts); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(len(result.Plan.Changes()), "changes")
		}
	}
	// Output:
	// 3 changes
	// 0 changes
}
