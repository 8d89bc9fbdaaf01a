package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/upup/printable"
)

func newSandboxCommand() *cobra.Command {
	var (
		options   sandbox.Options
		version   string
		onlyFetch bool
	)
	cmd := &cobra.Command{
		Use:   "sandbox [--zone ZONE]... [--cluster NAME]... [-- COMMAND...]",
		Short: "Try clusterctl on a temporary local cluster and DNS service",
		Long: `Start a real etcd and kube-apiserver and a simulator of Scaleway DNS on this machine, and run a
command against them. Without a command, the sandbox starts your shell. Your own credentials are
hidden from the command. When it ends, the sandbox is removed, and clusterctl exits with the
command's status.

The sandbox has no nodes. Workloads are marked as rolled out, but no container runs.

clusterctl looks for etcd and kube-apiserver in KUBEBUILDER_ASSETS, on PATH and in your cache
folder. If it does not find them, it downloads them to the cache folder.`,
		Example: `  # Open a shell in a sandbox. Leave the shell to remove the sandbox.
  clusterctl sandbox

  # Try a spec whose zone is example.org.
  clusterctl sandbox --zone example.org -- clusterctl update -f prod.yaml --yes

  # Try a fleet of two clusters.
  clusterctl sandbox --cluster staging --cluster prod -- clusterctl update -f fleet.yaml --yes`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			signals := make(chan os.Signal, 1)
			signal.Notify(signals, endingSignals...)
			defer signal.Stop(signals)
			ctx, stop := signal.NotifyContext(cmd.Context(), endingSignals...)
			defer stop()

			var err error
			if onlyFetch || version != "" {
				if options.Binaries, err = sandbox.Fetch(ctx, version, cmd.ErrOrStderr()); err != nil {
					return err
				}
			}
			if onlyFetch {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), options.Binaries)
				return err
			}
			if len(options.Zones) == 0 {
				options.Zones = defaultZones()
			}
			world, err := startSandbox(ctx, options, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			introduceSandbox(cmd.ErrOrStderr(), world, options, len(args) == 0)
			status, err := world.Run(sandboxedCommand(cmd, world, args), signals)
			if err := errors.Join(err, world.Close()); err != nil || status == 0 {
				return err
			}
			return exitStatus(status)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringSliceVar(&options.Zones, "zone", nil,
		"serve the DNS `ZONE` (repeatable; default: example.com and the zones of ./cluster.yaml)")
	flags.StringSliceVar(&options.Clusters, "cluster", nil,
		"start a cluster whose context is `NAME` (repeatable; default: one cluster, named sandbox)")
	flags.StringVar(&version, "kubernetes-version", "",
		"run this `VERSION` of Kubernetes, such as 1.30, and download it if necessary")
	flags.BoolVar(&onlyFetch, "fetch", false, "only download etcd, kube-apiserver and kubectl, and print their folder")
	return cmd
}

var endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// defaultZones also takes the zone of a spec that is not valid yet, since a sandbox is the very place to work on one.
func defaultZones() []string {
	zones := []string{"example.com"}
	if spec, err := run.Load(defaultSpec); err == nil && spec.Cluster.Spec.DNS != nil {
		for _, zone := range spec.Cluster.Spec.DNS.AllZones() {
			if zone.Server == "" && !slices.Contains(zones, zone.Name) {
				zones = append(zones, zone.Name)
			}
		}
		return zones
	}
	var cluster struct {
		Spec struct{ DNS struct{ Zone string } }
	}
	if data, err := os.ReadFile("cluster.yaml"); err == nil && yaml.Unmarshal(data, &cluster) == nil &&
		cluster.Spec.DNS.Zone != "" &&
		!strings.Contains(cluster.Spec.DNS.Zone, "${") {
		zones = append(zones, strings.ToLower(strings.TrimSuffix(cluster.Spec.DNS.Zone, ".")))
	}
	return slices.Compact(zones)
}

func startSandbox(ctx context.Context, options sandbox.Options, progress io.Writer) (*sandbox.Sandbox, error) {
	world, err := sandbox.Start(ctx, options)
	if !errors.Is(err, sandbox.ErrNoBinaries) {
		return world, err
	}
	if options.Binaries, err = sandbox.Fetch(ctx, "", progress); err != nil {
		return nil, err
	}
	return sandbox.Start(ctx, options)
}

func introduceSandbox(w io.Writer, world *sandbox.Sandbox, options sandbox.Options, shell bool) {
	fmt.Fprintln(w, "Sandbox ready. Your own credentials are hidden, and nothing here outlasts it.")
	fmt.Fprintf(w, "  Kubernetes  %s, without nodes: workloads are marked as rolled out, but nothing runs\n",
		world.RESTConfig().Host)
	if len(options.Clusters) > 0 {
		fmt.Fprintf(w, "              that is the current context, of these: %s\n",
			printable.Text(strings.Join(options.Clusters, ", ")))
	}
	fmt.Fprintf(w, "  DNS         %s, simulating Scaleway for %s\n", world.DNS.URL, strings.Join(options.Zones, ", "))
	host, port, _ := strings.Cut(world.DNS.Addr, ":")
	fmt.Fprintf(w, "              ask it with: dig @%s -p %s %s NS\n", host, port, options.Zones[0])
	if shell {
		fmt.Fprintln(w, "This is a new shell. Leave it to end the sandbox.")
	}
}

// sandboxedCommand goes through a shell so that the command is looked up on the sandbox's PATH, which ends with the
// folders of kubectl and of this program, installed or not.
func sandboxedCommand(parent *cobra.Command, world *sandbox.Sandbox, args []string) *exec.Cmd {
	if len(args) == 0 {
		args = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	}
	self, _ := os.Executable() // Where that is unknown, "clusterctl" has to be on PATH already.
	const script = `PATH=$PATH${1:+:$1}; shift; exec "$@"`
	dir, _ := filepath.Split(self)
	//nolint:noctx // Signals end it.
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "sandbox", dir}, args...)...)
	cmd.Env = append(world.Env(), "CLUSTERCTL_SANDBOX=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = parent.InOrStdin(), parent.OutOrStdout(), parent.ErrOrStderr()
	return cmd
}
