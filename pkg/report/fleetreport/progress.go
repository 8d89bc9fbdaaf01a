package fleetreport

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/pkg/report/terminal"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Progress shows a rollout as it goes, with a line for each cluster that is being changed. It is a [fleet.Observer].
type Progress struct {
	*terminal.Display
	total int

	mu      sync.Mutex
	running []*turn
	ended   int
}

// turn is a cluster that has started and not ended.
type turn struct {
	cluster     *fleet.Cluster
	began       time.Time
	done, total int
	waiting     map[upup.Key]error
}

// NewProgress starts showing a run on w. Call Close before anything else is written there.
func NewProgress(w io.Writer, run *fleet.Run) *Progress {
	p := &Progress{total: len(run.Clusters)}
	p.Display = terminal.Of(w).Show(p.status)
	return p
}

func (p *Progress) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *Progress) say(c *fleet.Cluster, text string) {
	p.Logf("[%s] %s: %s", c.Stage.Name, c.Name, firstLine(text))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return printable.Text(line)
}

func (p *Progress) Started(c *fleet.Cluster) run.Events {
	t := &turn{cluster: c, began: time.Now(), total: len(c.Plan.Changes()), waiting: map[upup.Key]error{}}
	p.locked(func() { p.running = append(p.running, t) })
	if planned := report.Planned(c.Plan); planned != "" {
		p.say(c, "started; "+planned)
	}
	return run.Events{
		Waiting: func(holder kube.Holder) { p.say(c, "waiting for the lock, which is held by "+holder.String()) },
		Warning: func(err error) { p.say(c, "warning: "+err.Error()) },
		RollingBack: func(plan *upup.Plan) error {
			p.locked(func() { t.done, t.total = 0, len(plan.Changes()) })
			p.say(c, "rolling back what has failed; "+cmp.Or(report.Planned(plan), "no changes"))
			return nil
		},
		Step: func(event upup.Event) { p.locked(func() { t.observe(event) }) },
	}
}

func (t *turn) observe(event upup.Event) {
	delete(t.waiting, event.Step.Address)
	switch {
	case event.State == upup.Waiting || event.State == upup.Retrying:
		t.waiting[event.Step.Address] = event.Err
	case event.State == upup.Done && event.Step.Action != upup.NoOp:
		t.done++
	}
}

func (p *Progress) Ended(c *fleet.Cluster) {
	text := string(c.State)
	p.locked(func() {
		i := slices.IndexFunc(p.running, func(t *turn) bool { return t.cluster == c })
		text += " after " + terminal.Elapsed(p.running[i].began).String()
		p.running, p.ended = slices.Delete(p.running, i, i+1), p.ended+1
	})
	if c.Err != nil {
		text += ": " + c.Err.Error()
	}
	p.say(c, text)
}

func (p *Progress) status(limit int) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return terminal.Status(fmt.Sprintf("%d of %s ended", p.ended, clusters(p.total)), p.running,
		limit, (*turn).describe)
}

func (t *turn) describe() (since time.Time, text string) {
	text = fmt.Sprintf("%s: %d of %d changes done", t.cluster.Name, t.done, t.total)
	if len(t.waiting) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(t.waiting)))
		text += firstLine(fmt.Sprintf("; waiting for %s: %v", first, t.waiting[first]))
	}
	return t.began, text
}
