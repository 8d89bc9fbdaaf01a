package report

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Ending is how a run has ended.
type Ending struct {
	Plan *upup.Plan
	// Execution is nil if the plan was not executed, and Recovery unless an update failed.
	Execution *upup.Result
	Recovery  *revision.Recovery
	// Flags are those with which a later command finds the same cluster, but for its context.
	Flags []string
}

// RollingBack writes the plan of a rollback on failure.
func RollingBack(w io.Writer, plan *upup.Plan, style Style) error {
	_, _ = io.WriteString(w, "\n")
	return TextParts(w, []Part{{"Rolling back what has failed", plan}}, summary(plan), style)
}

// Text writes the [Outcome], then what was rolled back or left out, and at last the commands that go back.
func (e Ending) Text(w io.Writer, style Style) error {
	var out strings.Builder
	if e.Execution.OK() {
		renderBlocks(&out, style, shortfallBlock(e.Plan))
	}
	_ = Outcome(&out, e.Execution, style) // into memory
	if r := e.Recovery; r != nil {
		if r.Execution != nil && !r.Execution.OK() {
			out.WriteString("\n" + Heading("The rollback", style))
			_ = Outcome(&out, r.Execution, style)
		}
		for _, addon := range slices.Sorted(maps.Keys(r.RolledBack)) {
			out.WriteString(style.paint(bold, fmt.Sprintf("Rolled back: the addon %s, to revision %d.",
				printable.Line(addon), r.RolledBack[addon])) + "\n")
		}
		for _, note := range r.Notes {
			out.WriteString("Note: " + strings.ReplaceAll(printable.Text(note), "\n", "\n  ") + ".\n")
		}
		for _, command := range e.commands() {
			out.WriteString("To go back, run: " + printable.Line(command) + "\n")
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

var plainWord = regexp.MustCompile(`^[\w./:@=+-]+$`)

// commands returns the ways back, ready to paste into a shell.
func (e Ending) commands() []string {
	commands := []string{}
	for _, way := range e.Recovery.WaysBack {
		words := slices.Concat([]string{"clusterctl", "rollback"}, e.Flags)
		if e.Recovery.Context != "" && !slices.Contains(e.Flags, "--cluster") {
			words = append(words, "--context", e.Recovery.Context)
		}
		for _, addon := range way.Addons {
			words = append(words, "--addon", addon)
		}
		for i, word := range words {
			if !plainWord.MatchString(word) {
				words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
		commands = append(commands, strings.Join(append(words, "--to", strconv.Itoa(way.To), "--yes"), " "))
	}
	return commands
}

// This type is a promise to users' scripts, as those of a plan are.
type jsonRecovery struct {
	RolledBack map[string]int `json:"rolled_back"`
	Notes      []string       `json:"notes"`
	Commands   []string       `json:"commands"`
	Rollback   *jsonPlan      `json:"rollback,omitempty"`
}

// JSON is the function [JSON], with the recovery.
func (e Ending) JSON(w io.Writer) error {
	doc := jsonOf(e.Plan, e.Execution)
	if r := e.Recovery; r != nil {
		doc.Recovery = &jsonRecovery{map[string]int{}, append([]string{}, r.Notes...), e.commands(), nil}
		if maps.Copy(doc.Recovery.RolledBack, r.RolledBack); r.Plan != nil {
			doc.Recovery.Rollback = jsonOf(r.Plan, r.Execution)
		}
	}
	return printable.WriteJSON(w, doc)
}
