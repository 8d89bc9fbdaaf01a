// Package fleetreport shows a fleet's plan, rollout and health. Package report renders each change.
package fleetreport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Text writes a table of the clusters, each distinct change once under the clusters that have it, and one line of
// counts. The closing lines follow that.
func Text(w io.Writer, run *fleet.Run, style report.Style, closing ...string) error {
	var rows [][]string
	for _, c := range run.Clusters {
		rows = append(rows, []string{c.Stage.Name, c.Name, brief(c.Plan)})
	}
	if _, err := io.WriteString(w, table("PLAN", rows)); err != nil {
		return err
	}
	return report.TextParts(w, Parts(run), summary(run), style, closing...)
}

// table has a stage, a cluster and one more column, and an empty line after it.
func table(heading string, rows [][]string) string {
	return printable.Table(append([][]string{{"STAGE", "CLUSTER", heading}}, rows...)) + "\n"
}

// Markdown writes the same as a pull request comment.
func Markdown(w io.Writer, run *fleet.Run, style report.Style) error {
	const tableLimit = 20_000 // a third of a comment
	var rows strings.Builder
	rows.WriteString("| Stage | Cluster | Plan |\n|---|---|---|\n")
	for i, c := range run.Clusters {
		if rows.Len() > tableLimit {
			fmt.Fprintf(&rows, "| | and %d more | |\n", len(run.Clusters)-i)
			break
		}
		fmt.Fprintf(&rows, "| `%s` | `%s` | %s |\n", c.Stage.Name, c.Name, brief(c.Plan)) // both names are DNS names
	}
	return report.MarkdownParts(w, Parts(run), summary(run), rows.String(), style)
}

func brief(plan *upup.Plan) string {
	var words []string
	if plan.Refused() {
		words = append(words, "refused")
	} else if !plan.Evaluated() {
		words = append(words, "not evaluated")
	}
	if counts := report.Planned(plan); counts != "" {
		words = append(words, counts)
	}
	if n := report.NotReady(plan); n > 0 {
		words = append(words, fmt.Sprintf("%d not ready", n))
	}
	return cmp.Or(strings.Join(words, "; "), "no changes")
}

// summary says "No changes" only of a run that can vouch for it.
func summary(run *fleet.Run) string {
	text, unready := "", run.Where(func(plan *upup.Plan) bool { return report.NotReady(plan) > 0 })
	switch changing := len(run.Changing()); {
	case changing > 0:
		text = fmt.Sprintf("Plan: changes in %d of %s.", changing, clusters(len(run.Clusters)))
	case run.Verdict() != nil:
	case len(unready) > 0:
		text = fmt.Sprintf("Nothing to change in %s.", clusters(len(run.Clusters)))
	default:
		text = fmt.Sprintf("No changes in %s.", clusters(len(run.Clusters)))
	}
	if len(unready) > 0 {
		text += fmt.Sprintf(" Not ready since an earlier run: %s.", clusters(len(unready)))
	}
	if refused := run.Where((*upup.Plan).Refused); len(refused) > 0 {
		text += fmt.Sprintf(" The plan is refused in %s: nothing will be written to any.", clusters(len(refused)))
	}
	if unread := run.NotEvaluated(); len(unread) > 0 {
		text += fmt.Sprintf(" The plan is incomplete: %s not evaluated.", clusters(len(unread)))
	}
	if !isWhole(run) {
		text += " Only a part of the fleet was looked at."
	}
	return strings.TrimSpace(text)
}

func isWhole(run *fleet.Run) bool {
	return !run.Partial && len(run.Where(func(plan *upup.Plan) bool { return plan.Partial })) == 0
}

func clusters(n int) string { return report.Plural(n, "cluster") }

// The types below are a promise to users' scripts: keys may be added, never renamed or removed.
type jsonRun struct {
	FormatVersion string        `json:"format_version"`
	Fleet         string        `json:"fleet"`
	Complete      bool          `json:"complete"`
	Clusters      []jsonCluster `json:"clusters"`
}

type jsonCluster struct {
	Name  string          `json:"name"`
	Stage string          `json:"stage"`
	State fleet.State     `json:"state,omitempty"`
	Error string          `json:"error,omitempty"`
	Plan  json.RawMessage `json:"plan"`
}

// JSON writes each member's plan as for one cluster and, after an execution, how its turn ended.
func JSON(w io.Writer, run *fleet.Run) error {
	doc := jsonRun{FormatVersion: "1.0", Fleet: run.Name, Complete: isWhole(run)}
	for _, c := range run.Clusters {
		var plan bytes.Buffer
		if err := endingOf(run, c).JSON(&plan); err != nil {
			return err
		}
		cluster := jsonCluster{Name: c.Name, Stage: c.Stage.Name, State: c.State, Plan: plan.Bytes()}
		if c.Err != nil {
			cluster.Error = c.Err.Error()
		}
		doc.Complete, doc.Clusters = doc.Complete && c.Plan.Evaluated(), append(doc.Clusters, cluster)
	}
	return printable.WriteJSON(w, doc)
}
