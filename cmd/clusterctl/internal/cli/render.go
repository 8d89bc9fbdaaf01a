package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/export"
)

type renderOptions struct {
	spec            specFlag
	only, dir       string
	showSecrets     bool
	merged, origins bool
}

func newRenderCommand() *cobra.Command {
	var o renderOptions
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Print the spec's objects as YAML, or its records as a zone file",
		Long: `Print what the spec asks for, without ownership marks. It contacts neither the cluster nor Scaleway.

Standard output takes one format: the Kubernetes objects or, with --only dns or a spec
that has no Kubernetes target, the zone file. --out writes both, as objects.yaml and records.zone.
A Secret that has values is commented out, as is any object with a sensitive field, unless you pass --show-secrets.
Hooks are left out, and what a chart generates is made anew each time.

--spec prints the spec itself instead, with its layers merged and its variables replaced.`,
		Example: `  clusterctl render | kubectl apply --server-side -f -
  clusterctl render --only dns
  clusterctl render --out rendered
  clusterctl render --spec --show-origin`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.spec.register(cmd)
	registerChoice(cmd, &o.only, "only", "", "render just this `TARGET`", "", dnsTarget, kubernetesTarget)
	cmd.Flags().StringVar(&o.dir, "out", "", "write files into `DIR` instead of printing")
	cmd.Flags().BoolVar(&o.showSecrets, "show-secrets", false, "include Secrets, with their values")
	cmd.Flags().BoolVar(&o.merged, "spec", false, "print the merged spec, and read no manifest")
	cmd.Flags().BoolVar(&o.origins, "show-origin", false, "with --spec, say which file and line each value came from")
	for _, other := range []string{"only", "out", "show-secrets"} {
		cmd.MarkFlagsMutuallyExclusive("spec", other)
	}
	return cmd
}

func (o *renderOptions) printSpec(cmd *cobra.Command) error {
	spec, err := o.spec.read(cmd)
	if err != nil {
		return err
	}
	merged, err := spec.Cluster.Merged(o.origins)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(merged)
	}
	return err
}

func (o *renderOptions) run(cmd *cobra.Command) error {
	if o.merged {
		return o.printSpec(cmd)
	}
	if o.origins {
		return errors.New("--show-origin goes with --spec: add that")
	}
	cluster, graph, err := o.spec.load(cmd)
	if err != nil {
		return err
	}
	only := o.only
	if only == "" && o.dir == "" {
		if only = kubernetesTarget; cluster.Spec.Kubernetes == nil {
			only = dnsTarget
		} else if cluster.Spec.DNS != nil {
			defer cmd.PrintErrln("Note: these are the Kubernetes objects; --only dns prints the records")
		}
	}
	var outputs []export.Output
	if only != dnsTarget {
		objects, err := export.Objects(cluster.Spec.OwnerID, graph, o.showSecrets)
		if err != nil {
			return err
		}
		outputs = append(outputs, objects)
	}
	if only != kubernetesTarget {
		outputs = append(outputs, export.Zone(cluster.Spec.OwnerID, graph))
	}
	return deliver(cmd, o.dir, outputs...)
}
