package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/upup"
)

const (
	// loggedChanges is the size of plan up to which each change gets a line. Past it, each group does, and each Job of a hook.
	loggedChanges = 50
	// loggedTroubles bounds the lines about retries and failures. The outcome lists them all.
	loggedTroubles = 50
)

// Progress shows an execution as it goes: redrawn in place on a terminal, as plain lines elsewhere.
// Observe only takes notes. A goroutine does the writing, so a slow terminal never slows the run.
type Progress struct {
	style Style
	// size gives the terminal's columns and rows. It is nil if w is no terminal.
	size  func() (int, int)
	total int
	began time.Time
	stop  func()

	mu       sync.Mutex
	log      strings.Builder // not yet written
	groups   map[string]*groupProgress
	active   map[*upup.Step]activity
	arrivals int
	done     int
	undone   int
	troubles int
}

// groupProgress counts the changes of one addon or zone.
type groupProgress struct {
	left int
	done []*upup.Step
}

// activity is a step that has begun and not ended.
type activity struct {
	event   upup.Event
	since   time.Time
	arrival int
}

// NewProgress starts showing the execution of plan on w. Call Close before anything else is written there.
func NewProgress(w io.Writer, plan *upup.Plan) *Progress {
	return startProgress(w, plan, StyleFor(w), sizeOf(w))
}

func startProgress(w io.Writer, plan *upup.Plan, style Style, size func() (int, int)) *Progress {
	p := &Progress{
		style: style, size: size, total: len(plan.Changes()), began: time.Now(),
		active: map[*upup.Step]activity{}, groups: map[string]*groupProgress{},
	}
	for _, step := range plan.Changes() {
		group := cmp.Or(p.groups[groupOf(step)], &groupProgress{})
		group.left++
		p.groups[groupOf(step)] = group
	}
	p.stop = display{w, style, size, p.takeLog, p.status}.start()
	return p
}

// Close writes what is left and clears the live lines. It may be called more than once.
func (p *Progress) Close() { p.stop() }

// Observe takes note of an event.
func (p *Progress) Observe(event upup.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	current, known := p.active[event.Step]
	if p.worthALine(event, current.event.State) {
		word, t := wordFor(event)
		fmt.Fprintf(&p.log, "%s %s\n", p.style.paint(t, word), subject(event))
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
		p.advanceGroup(event.Step)
	default:
		p.undone++
	}
}

// advanceGroup gives a group of a large plan its line, once all of its changes are done.
func (p *Progress) advanceGroup(step *upup.Step) {
	group := p.groups[groupOf(step)]
	if p.total <= loggedChanges || group.left == 0 {
		return
	}
	group.done = append(group.done, step)
	if group.left--; group.left == 0 {
		fmt.Fprintf(&p.log, "%s %s: %s\n", p.style.paint(green, "finished"), oneLine(groupOf(step)), count(group.done).done())
	}
}

func (p *Progress) worthALine(event upup.Event, former upup.State) bool {
	isJob := event.Step.Hook != "" && strings.HasPrefix(event.Step.Address.Type(), "Job")
	small, logging := p.total <= loggedChanges || isJob, p.size == nil
	switch {
	case event.State == former:
		return false
	case event.State == upup.Done:
		return small && (event.Step.Action != upup.NoOp || former == upup.Waiting)
	case event.State == upup.Waiting:
		return small && logging
	case event.State == upup.Failed || event.State == upup.Retrying && logging:
		p.troubles++
		return p.troubles <= loggedTroubles
	}
	return false
}

func (p *Progress) takeLog() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.log.Reset()
	return p.log.String()
}

// status gives the counts, and then the steps that have been active the longest.
func (p *Progress) status(limit int) []string {
	p.mu.Lock()
	active := make([]activity, 0, len(p.active))
	for _, a := range p.active {
		active = append(active, a)
	}
	head := fmt.Sprintf("%d of %d changes done", p.done, p.total)
	if p.undone > 0 {
		head += fmt.Sprintf(", %d not done", p.undone)
	}
	p.mu.Unlock()

	slices.SortFunc(active, func(a, b activity) int { return a.arrival - b.arrival })
	lines := []string{fmt.Sprintf("%s (%s)", head, elapsed(p.began))}
	for i, a := range active {
		if i == limit {
			return append(lines, fmt.Sprintf("  and %d more", len(active)-limit))
		}
		word, _ := wordFor(a.event)
		lines = append(lines, fmt.Sprintf("  %5s %s %s", elapsed(a.since), word, subject(a.event)))
	}
	return lines
}

func elapsed(since time.Time) time.Duration { return time.Since(since).Truncate(time.Second) }

func subject(event upup.Event) string {
	if event.Err == nil {
		return oneLine(string(event.Step.Address))
	}
	reason, _, _ := strings.Cut(event.Err.Error(), "\n")
	return oneLine(string(event.Step.Address) + ": " + reason)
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
