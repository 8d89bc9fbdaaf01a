package fleetreport

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Outcome writes why each failed member did, and then each as done, failed or not started.
func Outcome(w io.Writer, run *fleet.Run, style report.Style) error {
	var out strings.Builder
	var rows [][]string
	totals := map[fleet.State]int{}
	for _, c := range run.Clusters {
		totals[c.State]++
		rows = append(rows, []string{c.Stage.Name, c.Name, string(c.State)})
		if c.State != fleet.Failed {
			continue
		}
		out.WriteString(report.Heading("In "+c.Name, style))
		switch { // each writes into memory
		case c.Execution != nil:
			_ = endingOf(run, c).Text(&out, style)
		case c.Plan.Refused() || !c.Plan.Evaluated():
			_ = report.Text(&out, c.Plan, style)
		default:
			out.WriteString(printable.Text(c.Err.Error()) + "\n")
		}
		out.WriteByte('\n')
	}
	out.WriteString(table("STATE", rows))
	if totals[fleet.Done] == len(rows) {
		fmt.Fprintf(&out, "Done: changed %d of %s.\n", len(run.Changing()), clusters(len(rows)))
	} else {
		fmt.Fprintf(&out, "Not finished: %d done, %d failed, %d not started. Fix the cause, then run the same "+
			"command again to finish.\n",
			totals[fleet.Done], totals[fleet.Failed], totals[fleet.NotStarted])
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func endingOf(run *fleet.Run, c *fleet.Cluster) report.Ending {
	return report.Ending{
		Plan: c.Plan, Execution: c.Execution, Recovery: c.Recovery,
		Flags: append(slices.Clone(run.Flags), "--cluster", c.Name),
	}
}

// Health writes the report of each member that is not healthy or has a warning, and then a line for every member.
func Health(w io.Writer, health *fleet.Health, style report.Style) error {
	var out strings.Builder
	var rows [][]string
	healthy := 0
	for _, c := range health.Clusters {
		status, words := c.Status, []string{"not healthy"}
		if status.Healthy {
			healthy, words[0] = healthy+1, "healthy"
		} else if len(status.Errors) > 0 {
			words[0] = "not evaluated"
		}
		remarkable := !status.Healthy || status.Lock != nil || len(status.Additions)+len(status.Suspended) > 0
		for _, addon := range status.Addons {
			remarkable = remarkable || len(addon.Warnings) > 0
		}
		if status.PendingChanges > 0 {
			words = append(words, fmt.Sprintf("pending changes: %d", status.PendingChanges))
		}
		if rows = append(rows, []string{c.Stage, c.Name, strings.Join(words, "; ")}); remarkable {
			out.WriteString(report.Heading("In "+c.Name, style))
			_ = report.Health(&out, status) // into memory
			out.WriteByte('\n')
		}
	}
	_, err := fmt.Fprintf(w, "%s%sHealthy: %d of %s.\n", out.String(), table("STATUS", rows),
		healthy, clusters(len(rows)))
	return err
}
