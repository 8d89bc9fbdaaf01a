package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// locate is for the commands that need no spec. If there is one, it says which cluster is meant, and whose that must
// be.
func (f *runFlags) locate(cmd *cobra.Command) (owner string, err error) {
	spec, err := f.spec.read(cmd)
	named := cmd.Flags().Changed("file") || !f.spec.selection.IsZero()
	switch missing := f.spec.file.Name == ""; {
	case err == nil && spec.Cluster.Spec.Kubernetes == nil:
		return "", fmt.Errorf("revisions are kept in the cluster, and %s has no kubernetes section",
			inputName(f.spec.path))
	case err == nil:
		f.opts.Context = cmp.Or(f.opts.Context, spec.Cluster.Spec.Kubernetes.Context)
		return spec.Cluster.Spec.OwnerID, nil
	case !named && errors.Is(err, fs.ErrNotExist) && missing:
		return "", nil
	case missing || f.spec.whole != nil:
		return "", err
	case !f.spec.selection.IsZero():
		return "", fmt.Errorf("%w\nTo go on without that file, name the cluster with --context instead of --cluster",
			err)
	case f.guessedContext() != "":
		return "", fmt.Errorf("%w\nTo go on without the spec, name its cluster with --context", err)
	}
	cmd.PrintErrln("Warning:", printable.Text(inputName(f.spec.path)),
		"cannot be read, so clusterctl uses the cluster that the kubeconfig selects")
	return "", nil
}

// guessedContext returns the kubeconfig's current context, if it has several and none was named.
func (f *runFlags) guessedContext() string {
	connection, _ := kube.LoadConnection(f.opts.Kubeconfig, f.opts.Context) // the run reports that error
	return connection.Guessed
}

func revisionNumber(text string) (int, error) {
	number, err := strconv.Atoi(text)
	if err != nil || number < 1 {
		return 0, fmt.Errorf("%q is not a revision number: `clusterctl history` lists the revisions", text)
	}
	return number, nil
}

func newHistoryCommand() *cobra.Command {
	var o runFlags
	var address, addon string
	cmd := &cobra.Command{
		Use:   "history [REVISION]",
		Short: "List the revisions of a cluster, or show what one of them changed",
		Long: `List the cluster's revisions, newest first. Each line says when the run was made, by whom, from
which commit, and how it ended. Give the number of a revision to see the changes that it made.

This command changes nothing, and works without a spec.`,
		Example: `  # List the revisions, then look at one.
  clusterctl history
  clusterctl history 7

  # List the revisions that changed one addon.
  clusterctl history --addon shop

  # Show every stored change to one object.
  clusterctl history --address Deployment.apps/shop/web`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var number int
			if len(args) == 1 {
				if number, err = revisionNumber(args[0]); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("address") && upup.Key(address).Type() == address {
				return fmt.Errorf("%q is not an address: copy one from a plan, such as Deployment.apps/shop/web",
					address)
			}
			owner, err := o.locate(cmd)
			if err != nil {
				return err
			}
			store, err := run.History(cmd.Context(), owner, o.opts)
			if err != nil {
				return err
			}
			store.FindRunning(cmd.Context())
			if cmd.Flags().Changed("addon") {
				if err := revision.CheckAddon(store, addon); err != nil {
					return err
				}
			}
			shown, err := selectRevisions(store, number, planfile.Unescape(address), addon)
			switch out := cmd.OutOrStdout(); {
			case err != nil:
				return err
			case o.format == formatJSON:
				return shown.JSON(out)
			case o.format == formatMarkdown:
				return shown.Markdown(out, o.style(out))
			default:
				return shown.Text(out, o.style(out))
			}
		},
	}
	o.spec.register(cmd)
	o.registerCluster(cmd)
	o.registerFormat(cmd)
	cmd.Flags().StringVar(&addon, "addon", "",
		"list only the revisions that changed the addon `NAME`, with the outcome for that addon")
	cmd.Flags().StringVar(&address, "address", "",
		"show only the changes to the object or record set at `ADDRESS`")
	return cmd
}

// selectRevisions picks one revision unless number is 0, and the changes of one address or addon unless those are
// empty.
func selectRevisions(store *history.Store, number int, address upup.Key, addon string) (report.History, error) {
	shown := report.History{One: number != 0, Detailed: number != 0 || address != "", Gaps: store.Gaps(), Addon: addon}
	if shown.One {
		if _, err := store.Find(number); err != nil {
			return shown, err
		}
	}
	var states []history.State
	if addon != "" {
		states = store.States(addon)
	}
	for i, stored := range slices.Backward(store.Revisions) {
		if shown.One && stored.Number != number {
			continue
		}
		entry, relevant := report.Revision{Revision: stored, Addons: store.AddonsOf(stored)}, true
		if (shown.Detailed || addon != "") && stored.Err == nil {
			steps, err := store.Changes(stored)
			if err != nil {
				return shown, err
			}
			if entry.Steps = steps; addon != "" {
				entry, relevant = entry.ForAddon(states[len(states)-1-i:])
			}
			if address != "" {
				entry.Steps = slices.DeleteFunc(entry.Steps, func(step *upup.Step) bool {
					return step.Address != address
				})
				relevant = len(entry.Steps) > 0
			}
		}
		if relevant || shown.One {
			shown.Revisions = append(shown.Revisions, entry)
		}
	}
	return shown, nil
}

func newRollbackCommand() *cobra.Command {
	var o changeOptions
	var to, out string
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Preview a return to an earlier revision, and make it with --yes",
		Long: `Bring objects, record sets and etcd endpoints back to an earlier revision. Nothing changes until you
add --yes. A rollback is planned and checked like an update, and is stored as a new revision.

You need no spec, chart or decryption key, because the revision is stored in the cluster. Secrets
and other sensitive values are restored too. To keep the live Secrets instead, add
--lifecycle-overrides Secret=Ignore. Chart hooks do not run.

If an addon cannot be restored completely, clusterctl leaves it as it is and exits with status 1.`,
		Example: `  # Preview a return to the last good revision.
  clusterctl rollback

  # Undo the latest change of one addon, and record the reason.
  clusterctl rollback --addon shop --yes --message 'checkout fails'

  # Save a rollback to revision 7 for review and "clusterctl apply".
  clusterctl rollback --to 7 --out back.plan`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q: name the revision with --to, and an addon with --addon",
					args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var number int
			if cmd.Flags().Changed("to") {
				if number, err = revisionNumber(to); err != nil {
					return err
				}
			}
			if o.yes && out != "" {
				return errors.New(
					"--out saves the plan for `clusterctl apply`, and --yes makes the changes now: use " +
						"only one of them")
			}
			if err := checkOut(cmd, out); err != nil {
				return err
			}
			request := run.Request{Mode: run.ModeRollback}
			if request.Revision, err = o.loadRevision(cmd, number); err != nil {
				return err
			}
			if out != "" {
				return o.planAndSave(cmd, request, out)
			}
			return o.run(cmd, request)
		},
	}
	o.register(cmd)
	o.registerGrants(cmd)
	cmd.Flags().StringSliceVar(&o.opts.Regenerate, "regenerate", nil,
		"restore the earlier generated values at `ADDRESS[:KEY]`, or those of a whole addon, even though they have "+
			"changed since")
	cmd.Flags().StringVar(&to, "to", "",
		"go back to `REVISION` (default: the last good revision before the latest; with --addon, the addon's last "+
			"healthy state before its latest change)")
	cmd.Flags().StringVar(&out, "out", "", "save the plan as `FILE`, for \"clusterctl apply\"")
	return cmd
}

// loadRevision returns the revision to roll back to, and says which it is.
func (o *changeOptions) loadRevision(cmd *cobra.Command, number int) (*revision.Snapshot, error) {
	owner, err := o.locate(cmd)
	if err != nil {
		return nil, err
	}
	if current := o.guessedContext(); o.yes && owner == "" && current != "" {
		return nil, fmt.Errorf("the kubeconfig has several contexts, and no spec says which cluster is meant: name it "+
			"with --context (the current one is %s)", current)
	}
	to, err := run.LoadRevision(cmd.Context(), owner, number, o.opts)
	if err != nil {
		return nil, err
	}
	name, numbers := printable.Text(to.Stored.Cluster.Name), to.Numbers()
	if numbers == nil {
		cmd.PrintErrf("Rollback of %s to revision %d, of %s\n", name, to.Stored.Number, report.Origin(to.Stored))
	}
	for _, addon := range slices.Sorted(maps.Keys(numbers)) {
		cmd.PrintErrf("Rollback of the addon %s in %s to revision %d\n", printable.Text(addon), name, numbers[addon])
	}
	return to, nil
}
