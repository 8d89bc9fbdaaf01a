// Package diffreport shows a diff as a plan is shown, with a last line that says what was compared.
package diffreport

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/diff"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/pkg/report/fleetreport"
	"github.com/clusterctl/clusterctl/upup"
)

// limits says what a diff cannot know.
const limits = "This diff was made without a cluster. Only a plan can show drift, objects that already exist, what " +
	"admission rejects, and what charts look up in the cluster."

// Text writes a diff for a person.
func Text(w io.Writer, result *diff.Result, style report.Style) error {
	return report.TextParts(w, parts(result), summary(result), styleFor(result, style), limits)
}

// Markdown writes a diff as a pull request comment.
func Markdown(w io.Writer, result *diff.Result, style report.Style) error {
	return report.MarkdownParts(w, parts(result), summary(result), limits+"\n", styleFor(result, style))
}

// JSON writes a diff in the form of a plan. What it cannot know is among the warnings.
func JSON(w io.Writer, result *diff.Result) error {
	for _, plan := range result.Plans() {
		plan.Warnings = append(plan.Warnings, limits)
	}
	if result.Fleet != nil {
		return fleetreport.JSON(w, result.Fleet)
	}
	return report.JSON(w, result.Plan, nil)
}

func parts(result *diff.Result) []report.Part {
	if result.Fleet != nil {
		return fleetreport.Parts(result.Fleet)
	}
	return []report.Part{{Plan: result.Plan}}
}

// styleFor folds even a short diff if a chart has a new version, whose labels would hide the real changes.
func styleFor(result *diff.Result, style report.Style) report.Style {
	style.Command = "diff"
	for _, plan := range result.Plans() {
		for _, step := range plan.Changes() {
			style.Fold = style.Fold || slices.ContainsFunc(step.Versions, func(version upup.Field) bool {
				return strings.HasPrefix(version.Path, "chart ") && version.Before.Kind != upup.Absent &&
					version.Before != version.After
			})
		}
	}
	return style
}

// summary says "No changes" only if everything was compared.
func summary(result *diff.Result) string {
	var changes string
	if result.Fleet == nil {
		changes = report.Planned(result.Plan)
	} else if n := len(result.Fleet.Changing()); n > 0 {
		changes = fmt.Sprintf("changes in %d of %s", n, report.Plural(len(result.Fleet.Clusters), "cluster"))
	}
	verdict, text := result.Verdict(), fmt.Sprintf("Compared with %.7s: %s.", result.Commit, changes)
	switch {
	case changes != "":
	case verdict == nil:
		text = fmt.Sprintf("No changes compared with %.7s.", result.Commit)
	default:
		text = fmt.Sprintf("Compared with %.7s.", result.Commit)
	}
	switch {
	case errors.Is(verdict, diff.ErrInvalid):
		text += " A plan would be refused."
	case slices.ContainsFunc(result.Plans(), (*upup.Plan).Refused):
		text += " To apply this, you will need the flags that are shown."
	}
	if errors.Is(verdict, diff.ErrNotCompared) {
		text += " The diff is incomplete: what was not compared may have changed."
	}
	if result.Fleet != nil && result.Fleet.Partial {
		text += " Only a part of the fleet was looked at."
	}
	return text
}
