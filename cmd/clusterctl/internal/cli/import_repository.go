package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
	"github.com/clusterctl/clusterctl/pkg/importer"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

const repositoryHelp = `

Paths in the spec are relative to the current folder, so save the spec there. If you redirect it
into the --out folder instead, they are relative to that folder. Any new files that the spec needs
are written to the --out folder. Existing files are never changed, and nothing is decrypted.
Whatever has no equivalent in a spec is listed on standard error.`

// repositoryFlags are those of the importers that read a repository.
type repositoryFlags struct {
	options   importer.Options
	out, root string
	offline   bool
	// dir is the folder that the spec is saved in.
	dir string
}

// bind gives cmd the flags, and has it deliver what convert returns.
func (f *repositoryFlags) bind(
	cmd *cobra.Command, convert func(args []string, in importer.Workspace) (*importer.Result, error),
) *cobra.Command {
	cmd.Long += repositoryHelp
	cmd.Flags().StringVar(&f.options.Name, "name", "", "the cluster's DNS `NAME`, such as prod.example.com")
	cmd.Flags().StringVar(&f.out, "out", "", "write the files that the spec needs to `DIR` (default: imported/NAME)")
	cmd.Flags().StringVar(&f.root, "root", "", "the top `DIR` of the repository (default: found automatically)")
	cmd.Flags().BoolVar(&f.offline, "offline", false, "download nothing, and list what had to be assumed instead")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if f.dir, err = absolute(specFolder(cmd, f.out)); err != nil {
			return err
		}
		in := importer.Workspace{Files: os.DirFS("/"), Dir: filepath.Join(".", f.dir), Out: f.relative(f.out),
			Root: f.relative(f.root)}
		if !f.offline {
			in.Fetch = newFetch()
		}
		result, err := convert(args, in)
		if err != nil {
			return err
		}
		for i, file := range result.Files {
			result.Files[i].Name = filepath.Join(specFolder(cmd, f.out), file.Name)
		}
		return deliverImport(cmd, result)
	}
	return cmd
}

func newFetch() func(context.Context, sources.Remote) ([]byte, error) {
	fetcher := fetch.New(fetch.Options{PreferCache: true})
	return func(ctx context.Context, remote sources.Remote) ([]byte, error) {
		return fetcher.Fetch(ctx, fetch.Source(remote))
	}
}

// specFolder returns out if standard output is a file in it, and otherwise the current folder.
func specFolder(cmd *cobra.Command, out string) string {
	if file, isFile := cmd.OutOrStdout().(*os.File); isFile && out != "" {
		spec, err := file.Stat()
		entries, _ := os.ReadDir(out) // It need not exist yet.
		if err == nil && slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
			info, err := entry.Info()
			return err == nil && os.SameFile(spec, info)
		}) {
			return out
		}
	}
	return "."
}

// absolute returns a path without links, as far as it exists.
func absolute(name string) (string, error) {
	name, err := filepath.Abs(name)
	if resolved, linkErr := filepath.EvalSymlinks(name); err != nil || linkErr == nil {
		return resolved, err
	}
	dir, err := absolute(filepath.Dir(name))
	return filepath.Join(dir, filepath.Base(name)), err
}

// relative returns a path of the command line as the spec writes it.
func (f *repositoryFlags) relative(name string) string {
	if name == "" {
		return ""
	}
	name, _ = absolute(name)            // The current folder has been found before.
	name, _ = filepath.Rel(f.dir, name) // Both are absolute.
	return name
}

func (f *repositoryFlags) readFile(cmd *cobra.Command, path string) (file importer.File, dir string, _ error) {
	read, err := readInput(cmd, path)
	if file = (importer.File{Name: read.Name, Data: read.Data}); read.Path != "" {
		file.Name = filepath.Join(f.relative(read.Dir), filepath.Base(read.Path))
	}
	return file, f.relative(read.Dir), err
}

func newImportFluxCommand() *cobra.Command {
	var flags repositoryFlags
	cmd := &cobra.Command{
		Use:   "flux DIR",
		Short: "Print a spec for a cluster's folder in a Flux repository",
		Long: `Print a spec for the folder that Flux syncs to a cluster, and for everything that its Kustomizations
refer to. Each Kustomization and HelmRelease becomes an addon, and keeps its order, values and
variables.`,
		Example: `  # Run this at the top of the repository.
  clusterctl import flux clusters/production --name prod.example.com > cluster.yaml`,
		Args: oneArgument("the cluster's folder"),
	}
	return flags.bind(cmd, func(args []string, in importer.Workspace) (*importer.Result, error) {
		return importer.Flux(cmd.Context(), flags.relative(cmp.Or(args[0], ".")), in, flags.options)
	})
}

func newImportHelmfileCommand() *cobra.Command {
	var flags repositoryFlags
	var input importer.HelmfileInput
	cmd := &cobra.Command{
		Use:   "helmfile FILE",
		Short: "Print a spec for a helmfile",
		Long: `Print a spec for the releases of a helmfile. Use - as FILE to read standard input. clusterctl does
not run a helmfile's templates. If yours has any, import the output of "helmfile build
--embed-values" instead.`,
		Example: `  # Import a helmfile without templates.
  clusterctl import helmfile helmfile.yaml --name prod.example.com > cluster.yaml

  # Let helmfile fill in its templates first.
  helmfile --environment production build --embed-values > built.yaml
  clusterctl import helmfile built.yaml --name prod.example.com > cluster.yaml`,
		Args: oneArgument("the helmfile, or - for standard input"),
	}
	cmd.Flags().StringVar(&input.Context, "context", "",
		"import the releases whose kubeContext is `NAME` (default: that of the first release)")
	return flags.bind(cmd, func(args []string, in importer.Workspace) (_ *importer.Result, err error) {
		if input.File, input.Dir, err = flags.readFile(cmd, args[0]); err != nil {
			return nil, err
		}
		if input.Repositories, err = helmconfig.Repositories(); err != nil {
			return nil, err
		}
		return importer.Helmfile(cmd.Context(), input, in, flags.options)
	})
}

func newImportArgoCDCommand() *cobra.Command {
	var flags repositoryFlags
	var input importer.ArgoCDInput
	var kubeconfig, contextName string
	cmd := &cobra.Command{
		Use:   "argocd [FILE...]",
		Short: "Print a spec for Argo CD's Applications",
		Long: `Print a spec for the Applications and ApplicationSets in the files, and for the Applications that
they deploy in turn. Use - as FILE to read standard input. Without a file, clusterctl reads the
Applications from the cluster, and does not change it.`,
		Example: `  # Import an app of apps from the repository.
  clusterctl import argocd apps/root.yaml --name prod.example.com > cluster.yaml

  # Import what the Argo CD in the context "hub" deploys to the cluster "prod".
  clusterctl import argocd --context hub --destination prod --name prod.example.com > cluster.yaml`,
	}
	cmd.Flags().StringVar(&input.Destination, "destination", "",
		"import the Applications that deploy to `CLUSTER`, a name or an address (default: the cluster that "+
			"Argo CD runs in)")
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "",
		"the kubeconfig `FILE` to use (default: the one that kubectl uses)")
	cmd.Flags().StringVar(&contextName, "context", "",
		"use the kubeconfig context `NAME` (default: the current context)")
	return flags.bind(cmd, func(paths []string, in importer.Workspace) (_ *importer.Result, err error) {
		for _, path := range paths {
			file, _, err := flags.readFile(cmd, path)
			if err != nil {
				return nil, err
			}
			input.Files = append(input.Files, file)
		}
		if input.Context = contextName; len(paths) == 0 {
			if input.Live, input.Context, err = readApplications(cmd.Context(), kubeconfig, contextName); err != nil {
				return nil, err
			}
		}
		return importer.ArgoCD(cmd.Context(), input, in, flags.options)
	})
}

// readApplications also returns the context that a spec must name.
func readApplications(ctx context.Context, kubeconfig, contextName string) (all []map[string]any, _ string, _ error) {
	connection, err := kube.LoadConnection(kubeconfig, contextName)
	if err != nil {
		return nil, "", err
	}
	client, _, err := kubeapi.NewClients(connection.Config, "")
	if err != nil {
		return nil, "", err
	}
	resource, err := kubeapi.NewDiscovery(client).AnyVersion(ctx,
		schema.GroupVersionKind{Group: "argoproj.io", Version: "v1alpha1", Kind: "Application"})
	if errors.Is(err, kubeapi.ErrNotServed) {
		return nil, "", errors.New("the cluster has no Argo CD: choose another with --context, or name the " +
			"Applications' files")
	} else if err == nil {
		_, err = client.List(ctx, kubeapi.Query{Resource: resource}, func(application *unstructured.Unstructured) {
			all = append(all, application.Object)
		})
	}
	if err != nil {
		return nil, "", fmt.Errorf("listing the Applications: %w", kubeapi.Explain(err))
	}
	return all, cmp.Or(contextName, connection.Guessed), nil
}
