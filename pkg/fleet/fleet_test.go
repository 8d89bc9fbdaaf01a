package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/upup"
)

const member = `
apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: "c${vars.n}.example.com"}
spec:
  dns: {zone: example.com, records: [{name: "c${vars.n}.example.com", type: TXT, values: [ours]}]}
`

// planned returns the plan of one stage whose members have a record each.
func planned(t *testing.T, members, parallel int) (*Run, *sandbox.DNS) {
	world := sandboxtest.Start(t, sandbox.Options{NoKubernetes: true, Zones: []string{"example.com"}})
	for _, variable := range world.DNS.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	dir := t.TempDir()
	t.Setenv("SCW_CONFIG_PATH", filepath.Join(dir, "none"))
	data := fmt.Appendf(nil, "apiVersion: clusterctl.dev/v1\nkind: Fleet\nmetadata: {name: all}\nspec:\n stages:\n "+
		"- name: all\n   parallel: %d\n   clusters:\n", parallel)
	for i := range members {
		data = fmt.Appendf(data, "   - {file: member.yaml, vars: {n: %d}}\n", i)
	}
	if err := os.WriteFile(filepath.Join(dir, "member.yaml"), []byte(member), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := Load(specfile.File{Name: "fleet.yaml", Dir: dir, Data: data}, nil, specfile.VarFiles{})
	if err != nil {
		t.Fatal(err)
	}
	rollout, err := f.Plan(t.Context(), run.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return rollout, world.DNS
}

// turns is an [Observer] of functions, which may be nil.
type turns struct {
	executing func(*Cluster) error
	ended     func(*Cluster)
}

func (o turns) Started(c *Cluster) (events run.Events) {
	if o.executing != nil {
		events.Executing = func(*upup.Plan) error { return o.executing(c) }
	}
	return events
}

func (o turns) Ended(c *Cluster) {
	if o.ended != nil {
		o.ended(c)
	}
}

func wantStates(t *testing.T, rollout *Run, err error, want ...State) {
	t.Helper()
	var got []State
	for _, c := range rollout.Clusters {
		got = append(got, c.State)
	}
	if !slices.Equal(got, want) || !errors.Is(err, run.ErrUnfinished) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestMembersShareOneRateLimit(t *testing.T) {
	began := time.Now()
	rollout, simulator := planned(t, 8, 8)
	if err := rollout.Execute(t.Context(), turns{}); err != nil {
		t.Fatal(err)
	}
	// No member alone exceeds the burst, so only a limit of them all makes any wait.
	beyondBurst := len(simulator.TakeRequests()) - rollout.limiter.Burst()
	if least := float64(beyondBurst) / float64(rollout.limiter.Limit()); beyondBurst < 20 ||
		time.Since(began).Seconds() < least {
		t.Errorf("%d requests beyond the burst took %s, want at least %.2fs", beyondBurst, time.Since(began), least)
	}
}

func TestAFailureLetsWhatIsRunningFinish(t *testing.T) {
	rollout, _ := planned(t, 3, 2)
	running, failed := make(chan struct{}), make(chan struct{})
	err := rollout.Execute(t.Context(), turns{
		executing: func(c *Cluster) error {
			if c == rollout.Clusters[0] {
				<-running
				return errors.New("called off")
			}
			close(running)
			<-failed
			return nil
		},
		ended: func(c *Cluster) {
			if c == rollout.Clusters[0] {
				close(failed)
			}
		},
	})
	wantStates(t, rollout, err, Failed, Done, NotStarted)
}

func TestAnInterruptStartsNothingNew(t *testing.T) {
	rollout, _ := planned(t, 2, 1)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	wantStates(t, rollout, rollout.Execute(ctx, turns{ended: func(*Cluster) { interrupt() }}), Done, NotStarted)
}

func TestABoundedNumberIsReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		f, answer := &Fleet{Members: make([]*Member, 200)}, make(chan struct{})
		go func() { _ = f.read(t.Context(), func(context.Context, int) { started.Add(1); <-answer }) }()
		if synctest.Wait(); started.Load() != readAtOnce {
			t.Errorf("%d members are read at once, want %d", started.Load(), readAtOnce)
		}
		close(answer)
		if synctest.Wait(); started.Load() != 200 {
			t.Errorf("%d members were read, want all", started.Load())
		}
	})
}
