package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/pkg/export"
	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/outfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup/printable"
)

func newExportCommand() *cobra.Command {
	var spec specFlag
	var dir string
	terraform := &cobra.Command{
		Use:   "terraform",
		Short: "Convert the spec to a Terraform or OpenTofu configuration",
		Long: `Convert the spec to scaleway_domain_record, kubernetes_manifest and kubernetes_secret_v1 resources.
This command contacts neither the cluster nor a DNS provider.

The values of Secrets, and addresses that are not known yet, become Terraform variables.`,
		Example: `  # Print the configuration, or write it to infra/clusterctl.tf.
  clusterctl export terraform
  clusterctl export terraform --out infra`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return exportTerraform(cmd, &spec, dir) },
	}
	spec.register(terraform)
	terraform.Flags().StringVar(&dir, "out", "", "write clusterctl.tf into `DIR` instead of printing")

	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Convert the spec for another tool",
		Example: `  clusterctl export terraform --out infra`,
		Args:    cobra.NoArgs, // with RunE, this makes an unknown tool an error
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(terraform)
	return cmd
}

func exportTerraform(cmd *cobra.Command, spec *specFlag, dir string) error {
	cluster, graph, err := spec.load(cmd)
	if err == nil {
		err = export.CheckTerraform(cluster, graph)
	}
	if err != nil {
		return err
	}
	return deliver(cmd, dir, export.Terraform(cluster, graph))
}

// deliver writes outputs into dir or, if that is empty or "-", to standard output.
func deliver(cmd *cobra.Command, dir string, outputs ...export.Output) error {
	var files []outfile.File
	for _, out := range outputs {
		if dir != "" && dir != "-" {
			files = append(files, outfile.File{Path: filepath.Join(dir, out.Name), Data: out.Data, Private: out.Private,
				Ours: out.Replaces})
		} else if _, err := cmd.OutOrStdout().Write(out.Data); err != nil {
			return err
		}
		for _, note := range out.Notes {
			cmd.PrintErrln("Note:", printable.Text(note))
		}
	}
	if err := outfile.Write(files...); err != nil {
		return err
	}
	for _, file := range files {
		cmd.PrintErrln("Wrote", printable.Text(file.Path))
	}
	return nil
}

func newGraphCommand() *cobra.Command {
	var spec specFlag
	var format string
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Draw the order in which objects and records are applied",
		Long: `Print a graph of the spec's objects and record sets, grouped by addon and zone, in the DOT or
Mermaid language. This command contacts neither the cluster nor a DNS provider.

An arrow from A to B means that B waits for A. A solid arrow waits until A is ready, and a dashed
arrow only until A is written. Arrows that follow from other arrows are left out.`,
		Example: `  # Draw a picture with Graphviz.
  clusterctl graph | dot -Tsvg > graph.svg

  # Print a diagram to paste into Markdown.
  clusterctl graph -o mermaid`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			draw := export.DOT
			if format == "mermaid" {
				draw = export.Mermaid
			}
			_, graph, err := spec.load(cmd)
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), draw(graph))
			return err
		},
	}
	spec.register(cmd)
	registerChoice(cmd, &format, "output", "o", "the output `FORMAT`", "dot", "dot", "mermaid")
	return cmd
}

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
		Long: `Print what the spec asks for, without ownership marks. This command contacts neither the cluster nor
a DNS provider.

By default it prints the Kubernetes objects. With --only dns, or if the spec has no kubernetes
section, it prints a zone file. With --out it writes both, as objects.yaml and records.zone. For a
fleet, --out writes a folder for each member; without --out, choose one member with --cluster.

Secrets that have values, and other objects with sensitive values, are commented out unless you add
--show-secrets. Chart hooks are left out. Passwords and certificates that a chart generates are
different each time, and are not the ones in your cluster.`,
		Example: `  # Print the objects, or the DNS records.
  clusterctl render
  clusterctl render --only dns

  # Write both into a folder.
  clusterctl render --out rendered

  # Print the spec with its layers merged, and where each value comes from.
  clusterctl render --spec --show-origin`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.spec.register(cmd)
	o.spec.registerFleet(cmd)
	registerChoice(cmd, &o.only, "only", "", "render only one `TARGET`", "", run.DNS, run.Kubernetes)
	cmd.Flags().StringVar(&o.dir, "out", "", "write files into `DIR` instead of printing")
	cmd.Flags().BoolVar(&o.showSecrets, "show-secrets", false, "include Secrets, with their values")
	cmd.Flags().BoolVar(&o.merged, "spec", false,
		"print the spec itself, with its layers merged and its variables replaced")
	cmd.Flags().BoolVar(&o.origins, "show-origin", false, "with --spec, say which file and line each value came from")
	for _, other := range []string{"only", "out", "show-secrets"} {
		cmd.MarkFlagsMutuallyExclusive("spec", other)
	}
	return cmd
}

func (o *renderOptions) run(cmd *cobra.Command) error {
	if o.origins && !o.merged {
		return errors.New("--show-origin works only with --spec: add --spec")
	}
	if o.spec.isFleet(cmd) && (o.merged || o.dir != "" && o.dir != stdio) {
		return o.renderFleet(cmd)
	}
	spec, err := o.spec.read(cmd)
	if err != nil {
		return err
	}
	if o.merged {
		return o.printSpecs(cmd, spec)
	}
	only := o.only
	if only == "" && o.dir == "" {
		if only = run.Kubernetes; spec.Cluster.Spec.Kubernetes == nil {
			only = run.DNS
		}
	}
	outputs, err := o.outputs(cmd.Context(), spec, only, sourceEvents(cmd))
	if err != nil {
		return err
	}
	if only != o.only && only == run.Kubernetes && spec.Cluster.Spec.DNS != nil {
		defer cmd.PrintErrln("Note: these are only the Kubernetes objects. To print the DNS records, add --only dns.")
	}
	return deliver(cmd, o.dir, outputs...)
}

func (o *renderOptions) printSpecs(cmd *cobra.Command, specs ...*run.Spec) (err error) {
	documents := make([][]byte, len(specs))
	for i, spec := range specs {
		if documents[i], err = spec.Cluster.Merged(o.origins); err != nil {
			return err
		}
	}
	_, err = cmd.OutOrStdout().Write(bytes.Join(documents, []byte("---\n")))
	return err
}

func (o *renderOptions) outputs(
	ctx context.Context, spec *run.Spec, only string, events run.Events,
) (outputs []export.Output, err error) {
	graph, err := spec.Graph(ctx, events)
	if err != nil {
		return nil, err
	}
	owner := spec.Cluster.Spec.OwnerID
	if only != run.DNS {
		objects, err := export.Objects(owner, graph, o.showSecrets)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, objects)
	}
	if only != run.Kubernetes {
		outputs = append(outputs, export.Zones(owner, spec.Cluster.Spec.DNS.AllZones(), graph)...)
	}
	return outputs, nil
}

// renderFleet writes nothing unless every member renders.
func (o *renderOptions) renderFleet(cmd *cobra.Command) error {
	members, err := o.spec.members()
	if err != nil {
		return err
	}
	if o.merged {
		return o.printSpecs(cmd, members.Specs()...)
	}
	events, all := sourceEvents(cmd), make([][]export.Output, len(members.Members))
	err = members.Each(func(m *fleet.Member) error {
		outputs, err := o.outputs(cmd.Context(), m.Spec, o.only, events)
		for i := range outputs {
			outputs[i].Name = filepath.Join(m.Name, outputs[i].Name)
		}
		all[slices.Index(members.Members, m)] = outputs
		return err
	})
	if err = cmp.Or(err, members.CheckVars(true)); err != nil {
		return err
	}
	return deliver(cmd, o.dir, slices.Concat(all...)...)
}
