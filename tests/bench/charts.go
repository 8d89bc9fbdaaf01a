package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// sampleCharts are published charts, each installed with its defaults in a namespace of its name.
var sampleCharts = []string{"harbor", "ingress-nginx", "kube-prometheus-stack", "longhorn", "traefik"}

// eachChart repeats a command for each chart, with its name in place of NAME.
func eachChart(command string) string {
	var commands []string
	for _, name := range sampleCharts {
		commands = append(commands, strings.ReplaceAll(command, "NAME", name))
	}
	return strings.Join(commands, "; ")
}

// No tool waits for workloads, and all wait for hooks.
var (
	installCharts = map[string]string{
		"clusterctl": "update --yes --wait=false",
		"helm":       eachChart("install NAME NAME.tgz --namespace NAME --create-namespace"),
		"helmfile":   "sync --skip-deps",
	}
	removeCharts = map[string]string{
		"clusterctl": "delete --yes --allow-destructive",
		"helm":       eachChart("uninstall NAME --namespace NAME"),
		"helmfile":   "destroy --skip-deps",
	}
)

func chartRows(samples string) []row {
	work := &charts{samples: samples}
	create := func(tool string) trial { return trial{tool: tool, args: installCharts[tool]} }
	plan := trial{tool: "clusterctl", args: "update --detailed-exitcode"}
	upgrade := trial{tool: "helm", args: eachChart("upgrade NAME NAME.tgz --namespace NAME")}
	return []row{{
		name: "charts-unchanged", title: "five published charts, nothing changed", workload: work,
		trials: []trial{plan, upgrade, create("helmfile")},
		goals: []goal{
			{title: "helm / clusterctl", of: upgrade, over: plan, atLeast: 40},
			{title: "helmfile / clusterctl", of: create("helmfile"), over: plan, atLeast: 10},
		},
	}, {
		name: "charts-install", title: "install five published charts", workload: work, creates: true,
		trials: []trial{create("clusterctl"), create("helm")},
		goals:  []goal{{title: "helm / clusterctl", of: create("helm"), over: create("clusterctl"), atLeast: 1}},
	}}
}

// charts is the workload of the sample charts.
type charts struct {
	samples string
	// installer is the tool whose installation is on the server.
	installer string
}

// needsControllers: a hook's Job must complete, and a namespace must go.
func (*charts) needsControllers() bool { return true }

func (c *charts) archives() (map[string]string, error) {
	archives := map[string]string{}
	for _, name := range sampleCharts {
		found, _ := filepath.Glob(filepath.Join(c.samples, name+"-*.tgz"))
		if len(found) != 1 {
			return nil, fmt.Errorf("%s does not have one archive of the chart %s", c.samples, name)
		}
		archives[name] = found[0]
	}
	return archives, nil
}

func (c *charts) available() error {
	_, err := c.archives()
	return err
}

func (c *charts) prepare(ctx context.Context, s *stage, r row, t trial) error {
	if err := c.write(s.dir); err != nil {
		return err
	}
	if err := c.remove(ctx, s); err != nil {
		return err
	}
	if c.installer = t.tool; r.creates {
		return nil
	}
	args := installCharts[t.tool]
	if t.tool == "helmfile" {
		args += " --concurrency 1" // or Harbor's Ingress can meet ingress-nginx's webhook before that has its CA
	}
	_, err := s.run(ctx, trial{tool: t.tool, args: args}, s.direct)
	return err
}

func (c *charts) write(dir string) error {
	archives, err := c.archives()
	if err != nil {
		return err
	}
	spec, _, _ := strings.Cut(spec, " [")
	files := map[string][]byte{"cluster.yaml": []byte(spec + "\n"), "helmfile.yaml": []byte("releases:\n")}
	for _, name := range sampleCharts {
		if files[name+".tgz"], err = os.ReadFile(archives[name]); err != nil {
			return err
		}
		files["cluster.yaml"] = fmt.Appendf(files["cluster.yaml"],
			"    - {name: %s, namespace: %[1]s, createNamespace: true, chart: {path: %[1]s.tgz}}\n", name)
		files["helmfile.yaml"] = fmt.Appendf(files["helmfile.yaml"],
			"  - {name: %s, namespace: %[1]s, chart: ./%[1]s.tgz}\n", name)
	}
	return writeFiles(dir, files)
}

// remove has the last tool uninstall the charts, and then deletes what tools leave: CRDs, and namespaces with claims.
func (c *charts) remove(ctx context.Context, s *stage) error {
	if c.installer == "" {
		return nil
	}
	if _, err := s.run(ctx, trial{tool: c.installer, args: removeCharts[c.installer]}, s.direct); err != nil {
		return err
	}
	const crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	paths := []string{crds}
	for _, name := range sampleCharts {
		paths = append(paths, "/api/v1/namespaces/"+name)
	}
	if err := s.delete(ctx, paths); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Minute, true,
		func(ctx context.Context) (bool, error) {
			namespaces, err := s.count(ctx, "/api/v1/namespaces", "status.phase=Terminating")
			if err != nil {
				return false, err
			}
			definitions, err := s.count(ctx, crds, "")
			return namespaces+definitions == 0, err
		})
	if err != nil {
		return fmt.Errorf("waiting for the charts' namespaces and CRDs to go: %w", err)
	}
	return nil
}

func (*charts) check(ctx context.Context, s *stage, t trial) error {
	for _, name := range sampleCharts {
		if count, err := s.count(ctx, "/apis/apps/v1/namespaces/"+name+"/deployments", ""); err != nil {
			return err
		} else if count == 0 {
			return fmt.Errorf("after %v, the chart %s has no Deployment", t, name)
		}
	}
	return nil
}
