package tests

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tests/internal/checkout"
)

// The cases run at once, which also shows that sandboxes keep out of each other's way.
func TestSandboxLeavesNothing(t *testing.T) {
	t.Parallel()
	sandboxtest.Tool(t, "kube-apiserver")
	binary := checkout.Build(t)
	for _, test := range []struct {
		name   string
		signal syscall.Signal
		early  bool // before the command has started
		status int
	}{
		{name: "interrupted", signal: syscall.SIGINT, status: 130},
		{name: "killed", signal: syscall.SIGKILL, status: -1},
		{name: "interrupted while starting", signal: syscall.SIGINT, early: true, status: 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			temp := t.TempDir()
			cmd := exec.CommandContext(t.Context(), binary, "sandbox", "--", "sh", "-c",
				"sleep 600 & echo started; wait")
			cmd.Env = append(os.Environ(), "TMPDIR="+temp)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			stdout, err := cmd.StdoutPipe()
			if err := errors.Join(err, cmd.Start()); err != nil {
				t.Fatal(err)
			}
			if !test.early {
				if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
					t.Fatal(err)
				}
			}
			var started []string
			await(t, "etcd and kube-apiserver run", func() bool {
				started = livingDescendants(t, strconv.Itoa(cmd.Process.Pid))
				return len(started) >= 3 // The third is the janitor.
			})
			if err := syscall.Kill(-cmd.Process.Pid, test.signal); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != test.status {
				t.Errorf("ended with %v, want status %d", err, test.status)
			}
			await(t, "its files and processes are gone", func() bool {
				left, err := os.ReadDir(temp)
				living := parents(t)
				return err == nil && len(left) == 0 && !slices.ContainsFunc(started, func(pid string) bool {
					return living[pid] != ""
				})
			})
		})
	}
}

// parents maps each living process to its parent.
func parents(t *testing.T) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(output(t, "ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=")) {
		if fields := strings.Fields(line); !strings.HasPrefix(fields[2], "Z") {
			found[fields[0]] = fields[1]
		}
	}
	return found
}

func livingDescendants(t *testing.T, ancestor string) []string {
	var found []string
	all := parents(t)
	for pid, parent := range all {
		if parent == ancestor || all[parent] == ancestor {
			found = append(found, pid)
		}
	}
	return found
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
