package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/pkg/report/terminal"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

func creations(n int) []*upup.Step {
	steps := make([]*upup.Step, n)
	for i := range steps {
		steps[i] = &upup.Step{Address: upup.Key(fmt.Sprint("Job/", i)), Action: upup.Create}
	}
	return steps
}

// slowRun finishes all steps but the last at once, and waits 15 seconds for that.
func slowRun(t *testing.T, n int, size func() (int, int)) string {
	t.Helper()
	var out bytes.Buffer
	synctest.Test(t, func(*testing.T) {
		steps := creations(n)
		p := startProgress(terminal.Screen{Writer: &out, Size: size}, planOf(steps...))
		for _, step := range steps {
			p.Observe(upup.Event{Step: step, State: upup.Started})
		}
		for _, step := range steps[:n-1] {
			p.Observe(upup.Event{Step: step, State: upup.Done})
		}
		for _, why := range []string{"no pod yet", "pulling\x1b the image"} {
			p.Observe(upup.Event{Step: steps[n-1], State: upup.Waiting, Err: errors.New(why)})
		}
		time.Sleep(15 * time.Second)
		p.Observe(upup.Event{Step: steps[n-1], State: upup.Failed, Err: errors.New("timed out")})
		p.Close()
		p.Close()
	})
	return out.String()
}

func TestProgressInALog(t *testing.T) {
	const want = `created Job/0
waiting for Job/1: no pod yet
1 of 2 changes done (10s)
    10s waiting for Job/1: pulling\x1b the image
failed Job/1: timed out

`
	if diff := cmp.Diff(want, slowRun(t, 2, nil)); diff != "" {
		t.Error(diff)
	}
}

func TestProgressOfALargePlanIsShort(t *testing.T) {
	got := slowRun(t, 10_000, nil)
	if strings.Count(got, "\n") > 5 || !strings.Contains(got, "9999 of 10000") ||
		!strings.Contains(got, "waiting for Job/9999") {
		t.Error(printable.Clip(got, 1000))
	}
}

func TestProgressOnATerminal(t *testing.T) {
	got := slowRun(t, 2, func() (int, int) { return 36, 10 })
	if !strings.Contains(got, "\n     3s waiting for Job/1: pulling…\x1b[?7h\x1b[2A\r") {
		t.Errorf("no live line that fits the terminal: %q", printable.Clip(got, 1000))
	}
	if last := got[strings.LastIndex(got, "\x1b[J"):]; strings.Contains(last, "changes done") {
		t.Errorf("the live lines were not cleared: %q", last)
	}
}

func BenchmarkObserve(b *testing.B) {
	steps := creations(10_000)
	p := NewProgress(io.Discard, planOf(steps...))
	defer p.Close()
	for i := 0; b.Loop(); i++ {
		p.Observe(upup.Event{Step: steps[i%len(steps)], State: upup.Started})
		p.Observe(upup.Event{Step: steps[i%len(steps)], State: upup.Done})
	}
}
