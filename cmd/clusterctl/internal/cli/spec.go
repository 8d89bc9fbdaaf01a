package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	defaultSpec = "cluster.yaml"
	// stdio is the file name that stands for standard input or output.
	stdio = "-"
)

// specFlag is the -f of the commands that read a spec or a fleet, and what goes with it.
type specFlag struct {
	path      string
	vars      varsFlag
	varFiles  specfile.VarFiles
	selection planfile.Selection

	// What the file holds, once it is read. Standard input can be read only once.
	file  specfile.File
	spec  *run.Spec
	whole *fleet.Fleet
	err   error
}

// register is for a command about one cluster, which may be a fleet's member.
func (s *specFlag) register(cmd *cobra.Command) {
	s.registerFile(cmd)
	cmd.Flags().Var(names{&s.selection.Clusters}, "cluster", "in a fleet, use the member with this `NAME` or context")
}

func (s *specFlag) registerFile(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.path, "file", "f", defaultSpec, "the spec or fleet `FILE`, or - for standard input")
	_ = cmd.MarkFlagFilename("file", "yaml", "yml", "json") // fails only for a flag that does not exist
	cmd.Flags().Var(&s.vars, "var", "set a variable of the spec, as `NAME=VALUE` (repeatable)")
	s.registerVarFiles(cmd)
}

func (s *specFlag) registerVarFiles(cmd *cobra.Command) {
	cmd.Flags().Var(filesFlag{&s.varFiles.Plain}, "var-file",
		"read variables from a YAML or JSON `FILE` (repeatable)")
	cmd.Flags().Var(filesFlag{&s.varFiles.Secret}, "secret-var-file",
		"read sensitive variables from `FILE`; their values are hidden in all output (repeatable)")
}

// registerFleet follows register, for a command that takes many members.
func (s *specFlag) registerFleet(cmd *cobra.Command) {
	cmd.Flags().Lookup("cluster").Usage = "in a fleet, include only the member with this `NAME` or context (repeatable)"
	cmd.Flags().Var(names{&s.selection.SkipClusters}, "skip-cluster",
		"in a fleet, skip the member with this `NAME` or context (repeatable)")
	cmd.Flags().Var(names{&s.selection.Stages}, "stage", "in a fleet, include only the stage `NAME` (repeatable)")
}

// readInput reads a file or standard input.
func readInput(cmd *cobra.Command, path string) (specfile.File, error) {
	if path == stdio {
		return specfile.Read(inputName(path), cmd.InOrStdin())
	}
	return specfile.Open(path)
}

// isFleet reads the file. A mistake in it is left for read or members to return.
func (s *specFlag) isFleet(cmd *cobra.Command) bool {
	if s.spec == nil && s.whole == nil && s.err == nil {
		if s.file, s.err = readInput(cmd, s.path); s.err == nil {
			s.spec, s.err = run.LoadInput(specfile.Input{File: s.file, Vars: s.vars, VarFiles: s.varFiles})
		} else if errors.Is(s.err, fs.ErrNotExist) {
			s.err = fmt.Errorf("%w: name a spec with -f, or write one with `clusterctl init`", s.err)
		}
		if errors.Is(s.err, v1.ErrFleet) {
			s.whole, s.err = fleet.Load(s.file, s.vars, s.varFiles)
		}
	}
	return s.whole != nil
}

// members returns those that the flags choose, of a file that is a fleet.
func (s *specFlag) members() (*fleet.Fleet, error) { return s.whole.Select(s.selection) }

// read returns the spec or, of a fleet, that of the one member that is named.
func (s *specFlag) read(cmd *cobra.Command) (*run.Spec, error) {
	if s.isFleet(cmd) {
		members, err := s.members()
		if err != nil {
			return nil, err
		}
		return members.One()
	}
	if s.err == nil && !s.selection.IsZero() {
		return nil, fmt.Errorf("--cluster, --skip-cluster and --stage choose from a fleet, and %s is the spec of "+
			"one cluster: leave them out", inputName(s.path))
	}
	return s.spec, s.err
}

// varsFlag takes all after the first = as one value, commas and quotes included.
type varsFlag map[string]string

func (v *varsFlag) String() string { return "" }
func (v *varsFlag) Type() string   { return "stringArray" }

func (v *varsFlag) Set(pair string) error {
	name, value, found := strings.Cut(pair, "=")
	switch former, given := (*v)[name]; {
	case !found:
		return errors.New("write NAME=VALUE")
	case !utf8.ValidString(pair):
		return errors.New("it is not UTF-8 text")
	case given && former != value:
		return fmt.Errorf("%s was already given another value: set it only once", name)
	case *v == nil:
		*v = varsFlag{}
	}
	(*v)[name] = value
	return nil
}

// filesFlag reads each file at once, since it may be a pipe.
type filesFlag struct{ files *[]specfile.File }

func (f filesFlag) String() string { return "" }
func (f filesFlag) Type() string   { return "stringArray" }

func (f filesFlag) Set(path string) error {
	file, err := specfile.Open(path)
	*f.files = append(*f.files, file)
	return err
}

// load reads the spec and its manifests, for the commands that contact no target.
func (s *specFlag) load(cmd *cobra.Command) (*v1.Cluster, *upup.Graph, error) {
	spec, err := s.read(cmd)
	if err != nil {
		return nil, nil, err
	}
	graph, err := spec.Graph(cmd.Context(), sourceEvents(cmd))
	return spec.Cluster, graph, err
}

func inputName(path string) string {
	if path == stdio {
		return "<stdin>"
	}
	return path
}

func newValidateCommand() *cobra.Command {
	var spec specFlag
	cmd := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a spec, its charts and its manifests without a cluster",
		Long: `Check the spec, render its charts and manifests, and check the objects against their schemas. Each
mistake is listed with its file, line and field.

This command contacts neither the cluster nor a DNS provider, and downloads only the sources that
are not cached. If you lack the key of an encrypted file, it checks the file without its values and
prints a warning.`,
		Example: `  # Check cluster.yaml.
  clusterctl validate

  # Check another spec, or every member of a fleet.
  clusterctl validate -f prod/cluster.yaml
  clusterctl validate -f fleet.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if cmd.Flags().Changed("file") {
					return fmt.Errorf("two specs are named, %s and %s: validate one at a time", spec.path, args[0])
				}
				spec.path = args[0]
			}
			if spec.isFleet(cmd) {
				return validateFleet(cmd, &spec)
			}
			loaded, err := spec.read(cmd)
			if err != nil {
				return err
			}
			unchecked, err := loaded.Validate(cmd.Context(), sourceEvents(cmd))
			return sayValid(cmd, fmt.Sprintf("%s: the spec of %s", inputName(spec.path), loaded.Cluster.Metadata.Name),
				unchecked, err)
		},
	}
	spec.register(cmd)
	spec.registerFleet(cmd)
	return cmd
}

func sayValid(cmd *cobra.Command, subject string, unchecked []string, err error) error {
	verdict := "is valid"
	for _, note := range unchecked {
		cmd.PrintErrln("Warning:", printable.Text(note))
		verdict = "is valid, as far as it could be checked"
	}
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %s.\n", printable.Text(subject), verdict)
	}
	return err
}
