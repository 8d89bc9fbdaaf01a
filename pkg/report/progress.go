package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/pkg/report/terminal"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	// loggedChanges is the size of plan up to which each change gets a line. Past it, each group does, and each Job of
	// a hook.
	loggedChanges = 50
	// loggedTroubles bounds the lines about retries and failures. The outcome lists them all.
	loggedTroubles = 50
)

// Progress shows an execution as it goes: redrawn in place on a terminal, as plain lines elsewhere.
type Progress struct {
	*terminal.Display
	style   Style
	logging bool // as opposed to redrawing
	began   time.Time
	total   int
	groups  grouped[string]

	mu       sync.Mutex
	active   map[*upup.Step]activity
	doneIn   map[string]int // by group
	arrivals int
	done     int
	undone   int
	troubles int
}

// activity is a step that has begun and not ended.
type activity struct {
	event   upup.Event
	since   time.Time
	arrival int
}

// NewProgress starts showing the execution of plan on w. Call Close before anything else is written there.
func NewProgress(w io.Writer, plan *upup.Plan) *Progress { return startProgress(terminal.Of(w), plan) }

func startProgress(screen terminal.Screen, plan *upup.Plan) *Progress {
	changes := plan.Changes()
	p := &Progress{
		style: Style{Color: screen.Color}, logging: screen.Size == nil, began: time.Now(), total: len(changes),
		groups: groupBy(changes, groupOf), active: map[*upup.Step]activity{}, doneIn: map[string]int{},
	}
	p.Display = screen.Show(p.status)
	return p
}

// Observe takes note of an event.
func (p *Progress) Observe(event upup.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	current, known := p.active[event.Step]
	if p.worthALine(event, current.event.State) {
		word, t := wordFor(event)
		p.Logf("%s %s", p.style.paint(t, word), subject(event))
	}
	if event.State == upup.Started || event.State == upup.Retrying || event.State == upup.Waiting {
		if !known {
			p.arrivals++
			current = activity{since: time.Now(), arrival: p.arrivals}
		}
		current.event = event
		p.active[event.Step] = current
		return
	}
	delete(p.active, event.Step)
	switch {
	case event.Step.Action == upup.NoOp:
	case event.State == upup.Done:
		p.done++
		group := groupOf(event.Step)
		if p.doneIn[group]++; p.total > loggedChanges && p.doneIn[group] == len(p.groups.steps[group]) {
			p.Logf("%s %s: %s", p.style.paint(green, "finished"), printable.Line(group),
				count(p.groups.steps[group]).done())
		}
	default:
		p.undone++
	}
}

func (p *Progress) worthALine(event upup.Event, former upup.State) bool {
	isJob := event.Step.Hook != "" && strings.HasPrefix(event.Step.Address.Type(), "Job")
	small := p.total <= loggedChanges || isJob
	switch {
	case event.State == former:
		return false
	case event.State == upup.Done:
		return small && (event.Step.Action != upup.NoOp || former == upup.Waiting)
	case event.State == upup.Waiting:
		return small && p.logging
	case event.State == upup.Failed || event.State == upup.Retrying && p.logging:
		p.troubles++
		return p.troubles <= loggedTroubles
	}
	return false
}

// status gives the counts, and then the steps that have been active the longest.
func (p *Progress) status(limit int) []string {
	p.mu.Lock()
	active := slices.Collect(maps.Values(p.active))
	head := fmt.Sprintf("%d of %d changes done", p.done, p.total)
	if p.undone > 0 {
		head += fmt.Sprintf(", %d not done", p.undone)
	}
	p.mu.Unlock()

	slices.SortFunc(active, func(a, b activity) int { return a.arrival - b.arrival })
	return terminal.Status(fmt.Sprintf("%s (%s)", head, terminal.Elapsed(p.began)), active, limit,
		func(a activity) (time.Time, string) {
			word, _ := wordFor(a.event)
			return a.since, word + " " + subject(a.event)
		})
}

func subject(event upup.Event) string {
	if event.Err == nil {
		return printable.Line(string(event.Step.Address))
	}
	reason, _, _ := strings.Cut(event.Err.Error(), "\n")
	return printable.Line(string(event.Step.Address) + ": " + reason)
}

func wordFor(event upup.Event) (string, tone) {
	stem := strings.TrimSuffix(string(event.Step.Action), "e")
	if event.Step.Adopts && event.Step.Action == upup.Update {
		stem = "adopt"
	}
	switch {
	case event.State == upup.Waiting || event.State == upup.Started && stem == "":
		return "waiting for", normal
	case event.State == upup.Started:
		return stem + "ing", normal
	case event.State == upup.Done && stem == "":
		return "ready", green
	case event.State == upup.Done:
		return stem + "ed", green
	case event.State == upup.Failed:
		return "failed", alarm
	}
	return string(event.State), yellow
}
