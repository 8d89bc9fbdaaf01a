package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/pkg/yamlfile"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	defaultSpec = "cluster.yaml"
	// stdio is the file name that stands for standard input or output.
	stdio = "-"
)

// specFlag is the -f of the commands that read a spec.
type specFlag struct{ path string }

func (s *specFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.path, "file", "f", defaultSpec, "the spec `FILE`, or - for standard input")
	_ = cmd.MarkFlagFilename("file", "yaml", "yml", "json") // fails only for a flag that does not exist
}

// load reads the spec and its manifests, and builds its tasks. It contacts nothing.
func (s *specFlag) load(cmd *cobra.Command) (*v1.Cluster, *upup.Graph, error) {
	data, err := readInput(cmd, s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%w: name a spec with -f, or write one with `clusterctl init`", err)
	} else if err != nil {
		return nil, nil, err
	}
	cluster, err := v1.Load(inputName(s.path), data)
	if err != nil {
		return nil, nil, withHeading("the spec has several mistakes", err)
	}
	dir, err := s.folder()
	if err != nil {
		return nil, nil, fmt.Errorf("finding the folder of %s: %w", inputName(s.path), err)
	}
	// Rooted at /, because a manifest's path may be absolute or lead out of the spec's folder.
	graph, err := model.Build(cluster, os.DirFS("/"), filepath.Join(".", dir))
	if err != nil {
		return nil, nil, err
	}
	return cluster, graph, nil
}

// folder returns the absolute folder that the spec's paths start from: for a pipe, the current one.
// It has no symbolic links, so that ../ in those paths means what it does to the shell.
func (s *specFlag) folder() (string, error) {
	dir := ""
	if info, err := os.Stat(s.path); err == nil && info.Mode().IsRegular() && s.path != stdio && s.path != "/dev/stdin" {
		dir, _ = filepath.Split(s.path)
	}
	if !filepath.IsAbs(dir) {
		current, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = current + "/" + dir // Join would resolve .. before the links
	}
	return filepath.EvalSymlinks(dir)
}

// withHeading puts a heading over several errors, so that each starts its line with its file and line.
func withHeading(heading string, err error) error {
	if strings.Contains(err.Error(), "\n") {
		return fmt.Errorf("%s:\n%w", heading, err)
	}
	return err
}

func inputName(path string) string {
	if path == stdio {
		return "<stdin>"
	}
	return path
}

// readInput reads a file or standard input, up to one byte more than the parser takes.
func readInput(cmd *cobra.Command, path string) ([]byte, error) {
	input := cmd.InOrStdin()
	if path != stdio {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	return io.ReadAll(io.LimitReader(input, yamlfile.MaxBytes+1))
}
