package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// History is what is shown of a cluster's revisions.
type History struct {
	// Revisions has the newest first.
	Revisions []Revision
	// Gaps has the revisions after which a run stored none.
	Gaps []int
	// Detailed shows each revision's steps, and One says that a single revision was asked for.
	Detailed, One bool
	// Addon is set if the revisions are those that changed one addon.
	Addon string
}

// Revision is a revision, and those of its steps that are shown.
type Revision struct {
	*history.Revision
	Steps []*upup.Step
	// Addons says how each addon stood, and is by name.
	Addons map[string]history.Addon
}

// ForAddon narrows a revision to one addon, whose states are given from that revision back. relevant is false if the
// run neither wrote to the addon nor found it in other health.
func (r Revision) ForAddon(states []history.State) (_ Revision, relevant bool) {
	state, narrowed := states[0], *r.Revision
	r.Steps = where(r.Steps, func(step *upup.Step) bool {
		return step.Addon == state.Name || step.Addon != "" && step.Addon == state.Formerly
	})
	// The run may still be under way, and then so is the addon's part of it.
	if state.Outcome != "" && (state.Outcome != history.Interrupted || r.Outcome != history.Running) {
		narrowed.Outcome = state.Outcome
	}
	narrowed.Summary, narrowed.To = history.Summarize(r.Steps), cmp.Or(state.To, r.To)
	r.Revision, r.Addons = &narrowed, map[string]history.Addon{state.Name: state.Addon}
	return r, len(r.Steps) > 0 || state.Changed ||
		!state.Removed && len(states) > 1 && states[1].Outcome != "" && states[1].Outcome != state.Outcome
}

func (r Revision) counts() counts {
	s := r.Summary
	return counts{Create: s["create"], Update: s["update"], Adopt: s["adopt"], Disown: s["disown"],
		Replace: s["replace"], Delete: s["delete"]}
}

func (r Revision) summary() string {
	text := r.counts().done()
	if r.Outcome != history.Succeeded {
		text = r.counts().planned()
	}
	switch text = cmp.Or(text, "no changes"); r.Command {
	case "rollback":
		return fmt.Sprintf("rollback to %d: %s", r.To, text)
	case "delete":
		return "delete: " + text
	}
	return text
}

func (r Revision) row() []string {
	if r.Err != nil {
		return []string{strconv.Itoa(r.Number), "-", "-", "-", string(r.Outcome), "-", ""}
	}
	return []string{strconv.Itoa(r.Number), r.Time.Format(time.RFC3339), r.User, cmp.Or(shortCommit(r.Commit), "-"),
		string(r.Outcome), r.summary(), r.Message}
}

// outcomes says how the addons stood that the run changed, or that were not healthy.
func (r Revision) outcomes() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(r.Addons)) {
		if addon := r.Addons[name]; name != "" && (addon.Changed || addon.Outcome != history.Succeeded) {
			lines = append(lines, fmt.Sprintf("addon %s: %s", printable.Line(name), addon.Outcome))
		}
	}
	return lines
}

func shortCommit(commit string) string {
	hash, _, _ := strings.Cut(commit, "-")
	return hash[:min(len(hash), 8)] + commit[len(hash):]
}

// Origin says when a revision was stored, by whom, and why.
func Origin(r *history.Revision) string {
	text := fmt.Sprintf("%s by %s", r.Time.Format(time.RFC3339), r.User)
	if r.To != 0 {
		text += fmt.Sprintf(", a rollback to %d", r.To)
	}
	if r.Commit != "" {
		text += ", commit " + shortCommit(r.Commit)
	}
	if r.Message != "" {
		text += ": " + r.Message
	}
	return printable.Line(text)
}

func (r Revision) heading() string {
	return fmt.Sprintf("revision %d (%s), %s", r.Number, r.Outcome, Origin(r.Revision))
}

func (r Revision) plan() *upup.Plan {
	plan := &upup.Plan{Targets: []upup.TargetPlan{{Steps: r.Steps}}}
	for _, change := range r.Unfinished {
		if slices.ContainsFunc(r.Steps, func(step *upup.Step) bool { return step.Address == change.Address }) {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s was not finished: %s", change.Address, change.State))
		}
	}
	return plan
}

// notes name the revisions that cannot be read, and the gaps.
func (h History) notes() (notes []string) {
	for _, r := range h.Revisions {
		if r.Err != nil {
			notes = append(notes, r.Err.Error())
		}
	}
	for _, number := range h.Gaps {
		notes = append(notes, fmt.Sprintf("there is a gap after revision %d: %s", number, history.GapCause))
	}
	return notes
}

func (h History) details(title func(Revision) string) (parts []Part, summary string) {
	for _, r := range h.Revisions {
		if r.Err == nil {
			parts = append(parts, Part{title(r), r.plan()})
		}
	}
	if h.One {
		return parts, fmt.Sprintf("Revision %d %s: %s.", h.Revisions[0].Number, h.Revisions[0].Outcome,
			h.Revisions[0].summary())
	}
	if len(parts) == 0 {
		return nil, "No revision changed anything at that address. Check that it is written as a plan shows it, " +
			"such as Deployment.apps/shop/web."
	}
	return parts, fmt.Sprintf("Revisions that changed it: %d.", len(parts))
}

func (h History) table() [][]string {
	rows := [][]string{{"REVISION", "TIME", "USER", "COMMIT", "OUTCOME", "CHANGES", "MESSAGE"}}
	for _, r := range h.Revisions {
		rows = append(rows, r.row())
	}
	return rows
}

func (h History) none() string {
	if h.Addon != "" {
		return "None of the stored revisions changed that addon.\n"
	}
	return "The cluster has no revisions yet. The next update or apply stores the first one.\n"
}

// Text writes the revisions for a person.
func (h History) Text(w io.Writer, style Style) error {
	var out strings.Builder
	switch {
	case h.Detailed:
		parts, summary := h.details(Revision.heading)
		var closing []string
		if h.One {
			closing = h.Revisions[0].outcomes()
		}
		_ = TextParts(&out, parts, summary, style, closing...) // into memory
	case len(h.Revisions) == 0:
		out.WriteString(h.none())
	default:
		out.WriteString(printable.Table(h.table()))
	}
	for _, note := range h.notes() {
		out.WriteString(style.paint(yellow, "Warning: ") + printable.Line(note) + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// Markdown writes the revisions as a comment. What people have typed stands only in code.
func (h History) Markdown(w io.Writer, style Style) error {
	table := h.none()
	if len(h.Revisions) > 0 {
		table = ""
		rows := h.table()
		for i, row := range rows {
			for j, cell := range row {
				if typed := []string{
					"USER", "COMMIT", "MESSAGE",
				}; i > 0 && cell != "" && slices.Contains(typed, rows[0][j]) {
					row[j] = codeSpan(cell)
				}
			}
			if table += "| " + strings.Join(row, " | ") + " |\n"; i == 0 {
				table += strings.Repeat("|---", len(row)) + "|\n"
			}
		}
	}
	for _, note := range h.notes() {
		table += "\n> **Warning:** " + codeSpan(note) + "\n"
	}
	if !h.Detailed {
		_, err := io.WriteString(w, "### clusterctl history\n\n"+table)
		return err
	}
	// The table has the rest.
	parts, summary := h.details(func(r Revision) string { return fmt.Sprint("revision ", r.Number) })
	page := partsPage(parts, summary, table, style)
	page.subject = "history"
	_, err := io.WriteString(w, page.fit())
	return err
}

// codeSpan makes a text safe in a table's cell.
func codeSpan(text string) string {
	text = strings.ReplaceAll(printable.Clip(printable.Line(text), markdownWidth), "|", `\|`)
	fence := strings.Repeat("`", strings.Count(text, "`")+1)
	return fence + " " + text + " " + fence
}

// The types below are a promise to users' scripts, as those of a plan are.
type jsonHistory struct {
	FormatVersion string         `json:"format_version"`
	Revisions     []jsonRevision `json:"revisions"`
	Gaps          []int          `json:"gaps"`
	// ResourceChanges are those of the one revision that was asked for, where a plan has them.
	ResourceChanges []jsonResource `json:"resource_changes,omitzero"`
}

type jsonRevision struct {
	Revision        int                  `json:"revision"`
	Time            time.Time            `json:"time,omitzero"`
	User            string               `json:"user"`
	Commit          string               `json:"commit"`
	Outcome         history.Outcome      `json:"outcome"`
	Summary         map[string]int       `json:"summary"`
	Command         string               `json:"command,omitempty"`
	RollbackTo      int                  `json:"rollback_to,omitempty"`
	Message         string               `json:"message,omitempty"`
	Unfinished      []history.Unfinished `json:"unfinished,omitempty"`
	Error           string               `json:"error,omitempty"`
	ResourceChanges []jsonResource       `json:"resource_changes,omitzero"`
	Addons          map[string]jsonAddon `json:"addons,omitempty"`
}

type jsonAddon struct {
	Outcome    history.Outcome `json:"outcome"`
	Changed    bool            `json:"changed"`
	RollbackTo int             `json:"rollback_to,omitempty"`
}

// JSON writes the revisions for a program.
func (h History) JSON(w io.Writer) error {
	doc := jsonHistory{FormatVersion: "1.0", Revisions: []jsonRevision{}, Gaps: append([]int{}, h.Gaps...)}
	for _, r := range h.Revisions {
		entry := jsonRevision{r.Number, r.Time, r.User, r.Commit, r.Outcome, map[string]int{}, r.Command, r.To,
			r.Message, r.Unfinished, errorText(r.Err), nil, map[string]jsonAddon{}}
		for name, addon := range r.Addons {
			if name != "" {
				entry.Addons[name] = jsonAddon{addon.Outcome, addon.Changed, addon.To}
			}
		}
		for _, key := range []string{"create", "update", "adopt", "disown", "replace", "delete"} {
			entry.Summary[key] = r.Summary[key]
		}
		changes := []jsonResource{}
		for _, step := range r.Steps {
			changes = append(changes, resourceOf(step))
		}
		if h.One {
			doc.ResourceChanges = changes
		} else if h.Detailed {
			entry.ResourceChanges = changes
		}
		doc.Revisions = append(doc.Revisions, entry)
	}
	return printable.WriteJSON(w, doc)
}
