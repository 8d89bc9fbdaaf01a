package tests

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tests/internal/checkout"
)

var update = flag.Bool("update", false, "rewrite the files that output is compared with")

func TestScript(t *testing.T) {
	t.Parallel()
	binary, root := *release, checkout.Root(t)
	if binary == "" {
		binary = checkout.Build(t)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	if signal.Ignored(syscall.SIGHUP) {
		// Under nohup the scripts' programs would ignore hang-ups too. A caught signal is not passed on that way.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	servers := &pool{owner: t, idle: make(chan *server, 100)}
	testscript.Run(t, testscript.Params{
		Files:         scripts(),
		UpdateScripts: *update,
		Condition: func(name string) (bool, error) {
			if name != "freezing" {
				return false, errors.New("unknown condition")
			}
			return *release != "", nil
		},
		// A script inherits only PATH, so the caller's credentials never reach it.
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("ROOT", root)
			env.Setenv("GOGC", "400") // kubectl and Helm spend a third of their short lives collecting garbage
			env.Setenv("XDG_CACHE_HOME", cache)
			env.Setenv("KUBEBUILDER_ASSETS", os.Getenv("KUBEBUILDER_ASSETS"))
			env.Values[worldKey{}] = &world{tb: env.T().(testing.TB), pool: servers}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":      positive(exits),
			"eventually": positive(eventually),
			"need":       positive(need),
			"shared":     positive(shared),
			"serve":      positive(serve),
			"freeze":     positive(freeze),
			"thaw":       positive(thaw),
			"world":      positive(startWorld),
			"apiserver":  positive(apiServer),
			"writes":     positive(writes),
			"requests":   positive(requests),
			"lookup":     positive(lookup),
			"record":     positive(record),
			"dnsfault":   positive(dnsFault),
			"dnsbehave":  positive(dnsBehave),
		},
	})
}

// scripts lists the longest last, since Go resumes parallel tests from the end. Left for the end of a run, they would
// leave a processor idle.
func scripts() []string {
	longest := []string{"kube_access.txtar", "fleet.txtar", "plan_folding.txtar", "charts_samples.txtar",
		"controller.txtar"}
	all, _ := filepath.Glob(filepath.Join("testdata", "script", "*.txtar"))
	slices.SortStableFunc(all, func(a, b string) int {
		return slices.Index(longest, filepath.Base(a)) - slices.Index(longest, filepath.Base(b))
	})
	return all
}

func positive(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		command(ts, args)
	}
}

func exits(ts *testscript.TestScript, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: exits STATUS COMMAND...")
	}
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = failed.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func eventually(ts *testscript.TestScript, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: eventually COMMAND...")
	}
	deadline := time.Now().Add(2 * time.Minute)
	for began := time.Now(); ts.Exec(args[0], args[1:]...) != nil; began = time.Now() {
		if began.After(deadline) {
			ts.Fatalf("%s never succeeded", strings.Join(args, " "))
		}
		time.Sleep(300*time.Millisecond + time.Since(began)) // a slow command leaves the processor to what it waits for
	}
}

// need appends to PATH, so that the binary under test stays first.
func need(ts *testscript.TestScript, tools []string) {
	for _, tool := range tools {
		ts.Setenv("PATH", ts.Getenv("PATH")+string(os.PathListSeparator)+
			filepath.Dir(sandboxtest.Tool(worldOf(ts).tb, tool)))
	}
}

func shared(ts *testscript.TestScript, _ []string) {
	ts.Setenv("SHARED", sandboxtest.Shared(worldOf(ts).tb))
}
