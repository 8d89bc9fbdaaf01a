package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup/printable"
)

func newLockCommand() *cobra.Command {
	var file specFlag
	var upgrade, check bool
	cmd := &cobra.Command{
		Use:   "lock [--check | --upgrade [ADDON...]]",
		Short: "Pin remote charts, URLs and git repositories in a lock file",
		Long: `Download every chart, URL and git repository that the spec needs, including those that its charts
and kustomizations refer to. Record the exact version or commit and the SHA-256 of each in a lock
file that is named after the spec or fleet, such as cluster.lock.

Other commands refuse content that differs from the lock file, and never change that file. A source
that is already locked keeps its version until you use --upgrade. It is an error if a locked version
was published again with other content.

With --check, the command contacts no server and writes nothing. It exits with status 1 if the lock
file lacks a source, or has one that the spec no longer needs.`,
		Example: `  # Lock the sources that are not locked yet.
  clusterctl lock

  # Check in CI that the lock file matches the spec.
  clusterctl lock --check

  # Move all addons, or one, to the newest version that the spec allows.
  clusterctl lock --upgrade
  clusterctl lock --upgrade monitoring`,
		RunE: func(cmd *cobra.Command, addons []string) error {
			if check && upgrade {
				return errors.New(
					"--check changes nothing, so it cannot upgrade: use only one of --check and --upgrade")
			}
			if len(addons) > 0 && !upgrade {
				return errors.New(
					"lock takes the names of addons only with --upgrade: add --upgrade, or name a spec with -f")
			}
			specs, err := file.lockable(cmd)
			if err != nil {
				return err
			}
			if check {
				if err = run.CheckLock(cmd.Context(), specs, sourceEvents(cmd)); err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), printable.Text(specs[0].LockFile()), "is up to date.")
				}
				return err
			}
			if upgrade && len(addons) == 0 {
				for _, spec := range specs {
					for _, manifest := range spec.Cluster.Spec.Manifests {
						addons = append(addons, manifest.Name)
					}
				}
			}
			changes, err := run.LockSources(cmd.Context(), specs, addons, sourceEvents(cmd))
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), printable.Text(describeLock(specs[0].LockFile(), changes)))
			return err
		},
	}
	file.registerFile(cmd)
	cmd.Flags().BoolVar(&check, "check", false,
		"only check that the lock file matches the spec, without contacting any server")
	cmd.Flags().BoolVar(&upgrade, "upgrade", false,
		"lock the newest version in each range, and the current content of each git ref and URL, for all addons or "+
			"the named ones")
	return cmd
}

// lockable returns the spec, or all of a fleet's: one lock file holds the sources of them all.
func (s *specFlag) lockable(cmd *cobra.Command) ([]*run.Spec, error) {
	if s.isFleet(cmd) {
		return s.whole.Specs(), s.file.CheckLockable()
	}
	return []*run.Spec{s.spec}, cmp.Or(s.err, s.file.CheckLockable())
}

func describeLock(path string, changes []run.SourceChange) string {
	if len(changes) == 0 {
		return "No changes to " + path + ".\n"
	}
	var text strings.Builder
	for _, change := range changes {
		switch addons := strings.Join(change.Addons, ", "); {
		case change.From == "":
			fmt.Fprintf(&text, "+ %s: %s %s\n", addons, change.Source, change.To)
		case change.To == "":
			fmt.Fprintf(&text, "- %s %s\n", change.Source, change.From)
		case change.From == change.To:
			fmt.Fprintf(&text, "~ %s: %s stays at %s\n", addons, change.Source, change.To)
		default:
			fmt.Fprintf(&text, "~ %s: %s %s -> %s\n", addons, change.Source, change.From, change.To)
		}
	}
	return text.String() + "Wrote " + path + ".\n"
}

// sourceEvents prints warnings, and a line when a download starts and every few seconds while it lasts.
func sourceEvents(cmd *cobra.Command) run.Events {
	const interval, mebibyte = 2 * time.Second, 1 << 20
	shown := map[string]time.Time{}
	return run.Events{
		Warning: func(err error) { cmd.PrintErrln("Warning:", printable.Text(err.Error())) },
		Download: func(download run.Download) {
			line := "Downloading " + printable.Text(download.URL)
			last, started := shown[download.URL]
			if started && (download.Done || time.Since(last) < interval) {
				return
			}
			if download.Total > 0 {
				line += fmt.Sprintf(": %.1f of %.1f MiB", float64(download.Received)/mebibyte,
					float64(download.Total)/mebibyte)
			} else if started {
				line += fmt.Sprintf(": %.1f MiB", float64(download.Received)/mebibyte)
			}
			shown[download.URL] = time.Now()
			cmd.PrintErrln(line)
		},
	}
}
