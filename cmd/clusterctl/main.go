// Command clusterctl brings a cluster's DNS records, addons and etcd endpoints in line with its spec.
package main

import (
	"context"
	"os"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:]))
}
