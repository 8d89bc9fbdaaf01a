package fleetreport

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/upup"
)

func runOf(members int, steps func(member int) []*upup.Step) *fleet.Run {
	run, stage := &fleet.Run{Fleet: &fleet.Fleet{}}, &v1.Stage{Name: "all"}
	for i := range members {
		plan := &upup.Plan{Targets: []upup.TargetPlan{{Name: "kubernetes", Steps: steps(i)}}}
		run.Clusters = append(run.Clusters, &fleet.Cluster{
			Member: &fleet.Member{Name: fmt.Sprint("c", i), Stage: stage}, Plan: plan,
		})
	}
	return run
}

func TestTheOddOneOutComesLast(t *testing.T) {
	run := runOf(6, func(i int) []*upup.Step {
		from, source := map[bool]string{true: "0.9", false: "1.0"}[i == 2], fmt.Sprint("c", i, ".yaml:1")
		image := upup.Field{Path: "image", Before: upup.Value{Kind: upup.String, Text: from},
			After: upup.Value{Kind: upup.String, Text: "1.1"}}
		return []*upup.Step{
			{Address: "Deployment/web", Action: upup.Update, Fields: []upup.Field{image}, Before: upup.Document{
				"replicas": i,
			}, Source: source},
			{Address: "Service/old", Action: upup.Delete},
			{Address: "ConfigMap/new", Action: upup.Create, After: upup.Document{"same": true, "debug": i == 2}},
			{Address: upup.Key(fmt.Sprint("Secret/", i))},
		}
	})
	var got []string
	for _, part := range Parts(run) {
		got = append(got, part.Title)
		for _, step := range part.Plan.Steps() {
			words := []string{string(step.Address)}
			for _, field := range step.Fields {
				words = append(words, field.Path+":"+field.Before.Text+">"+field.After.Text)
			}
			got = append(got, strings.Join(words, " "))
		}
	}
	want := []string{
		"In all 6 clusters", "Service/old",
		"In 5 clusters, all but c2", "Deployment/web image:1.0>1.1", "ConfigMap/new debug:>false",
		"Only in c2", "Deployment/web image:0.9>1.1", "ConfigMap/new debug:>true",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAThousandDifferentClustersFitOneComment(t *testing.T) {
	var out strings.Builder
	run := runOf(1000, func(i int) []*upup.Step {
		return []*upup.Step{
			{Address: upup.Key(fmt.Sprint("Service/", i)), Action: upup.Delete, Group: "addon a", Addon: "a"},
		}
	})
	if err := Markdown(&out, run, report.Style{}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"changes in 1000 of 1000 clusters", "shortened", "Only in c0\n-   Service/0\n"} {
		if !strings.Contains(out.String(), want) || out.Len() > 65_536 {
			t.Errorf("%d bytes, and want %q in them:\n%.2000s", out.Len(), want, &out)
		}
	}
}
