package fleetreport

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/fleet"
	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/report"
	"github.com/clusterctl/clusterctl/internal/printable"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// Progress shows a rollout as it goes, with a line for each cluster that is being changed. It is a [fleet.Observer].
type Progress struct {
	close func()
	total int

	mu      sync.Mutex
	log     strings.Builder // not yet written
	running []*turn
	ended   int
}

// turn is a cluster that has started and not ended.
type turn struct {
	cluster     *fleet.Cluster
	began       time.Time
	done, total int
	waiting     map[upup.Key]upup.Event
}

// NewProgress starts showing a run on w. Call Close before anything else is written there.
func NewProgress(w io.Writer, run *fleet.Run) *Progress {
	p := &Progress{total: len(run.Clusters)}
	p.close = report.Show(w, p.takeLog, p.status)
	return p
}

func (p *Progress) Close() { p.close() }

func (p *Progress) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *Progress) say(c *fleet.Cluster, text string) {
	p.locked(func() { fmt.Fprintf(&p.log, "[%s] %s: %s\n", c.Stage.Name, c.Name, firstLine(text)) })
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return printable.Text(line)
}

func (p *Progress) Started(c *fleet.Cluster) clusterctl.Events {
	t := &turn{cluster: c, began: time.Now(), total: len(c.Plan.Changes()), waiting: map[upup.Key]upup.Event{}}
	p.locked(func() { p.running = append(p.running, t) })
	if planned := report.Planned(c.Plan); planned != "" {
		p.say(c, "started; "+planned)
	}
	return clusterctl.Events{
		Waiting: func(holder kube.Holder) { p.say(c, "waiting for the lock, which is held by "+holder.String()) },
		Warning: func(err error) { p.say(c, "warning: "+err.Error()) },
		Step:    func(event upup.Event) { p.locked(func() { t.observe(event) }) },
	}
}

func (t *turn) observe(event upup.Event) {
	delete(t.waiting, event.Step.Address)
	switch {
	case event.State == upup.Waiting || event.State == upup.Retrying:
		t.waiting[event.Step.Address] = event
	case event.State == upup.Done && event.Step.Action != upup.NoOp:
		t.done++
	}
}

func (p *Progress) Ended(c *fleet.Cluster) {
	text := string(c.State)
	p.locked(func() {
		i := slices.IndexFunc(p.running, func(t *turn) bool { return t.cluster == c })
		text += " after " + p.running[i].elapsed()
		p.running, p.ended = slices.Delete(p.running, i, i+1), p.ended+1
	})
	if c.Err != nil {
		text += ": " + c.Err.Error()
	}
	p.say(c, text)
}

func (t *turn) elapsed() string { return time.Since(t.began).Truncate(time.Second).String() }

func (p *Progress) takeLog() (text string) {
	p.locked(func() {
		text = p.log.String()
		p.log.Reset()
	})
	return text
}

func (p *Progress) status(limit int) (lines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	lines = append(lines, fmt.Sprintf("%d of %s ended", p.ended, clusters(p.total)))
	for i, t := range p.running {
		if i == limit {
			return append(lines, fmt.Sprintf("  and %d more", len(p.running)-i))
		}
		line := fmt.Sprintf("  %5s %s: %d of %d changes done", t.elapsed(), t.cluster.Name, t.done, t.total)
		var first upup.Key
		for address := range t.waiting {
			first = min(cmp.Or(first, address), address)
		}
		if first != "" {
			line += firstLine(fmt.Sprintf("; waiting for %s: %v", first, t.waiting[first].Err))
		}
		lines = append(lines, line)
	}
	return lines
}
