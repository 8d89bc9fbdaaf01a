//go:build e2e && linux

package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tests/internal/checkout"
)

// programsVariable names the folder of built programs. It is set only inside the namespaces.
const programsVariable = "CLUSTERCTL_E2E_PROGRAMS"

const cgroupRoot = "/sys/fs/cgroup"

// skipUnlessHostAllows skips, even in CI, for what no installation can mend.
func skipUnlessHostAllows(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("SKIPPED: a real node needs root")
	}
	if output, err := exec.Command("unshare", "--net", "--mount", "--pid", "--fork", "--cgroup",
		"--mount-proc", "true").
		CombinedOutput(); err != nil {
		t.Skipf("SKIPPED: this host allows no private namespaces: %v: %s", err, output)
	}
}

// rerunIsolated runs the calling test again, inside private namespaces and cgroups. All that it starts there ends with
// it. withAddons builds the addons' images too.
func rerunIsolated(t *testing.T, withAddons bool) {
	skipUnlessHostAllows(t)
	cgroups := makeCgroups(t)
	programs := t.TempDir()
	for _, tool := range []string{
		"etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet",
		"kubectl", "containerd", "ctr", "runc", "iptables", "ip",
	} {
		sandboxtest.Tool(t, tool)
	}
	goCommand(t, ".", "build", "-o", filepath.Join(programs, filepath.Base(probeImage.path)), probeImage.pkg)
	if withAddons {
		buildPrograms(t, programs)
		buildClusterctl(t, programs)
	} else {
		check(t, os.Symlink(checkout.Build(t), filepath.Join(programs, "clusterctl")))
	}
	_, proofs, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")

	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// The cgroups are joined first, so that they are the root of the cgroup namespace.
	const join = `set -e; for dir in $CGROUPS; do echo $$ > "$dir/cgroup.procs"; done
		exec unshare --cgroup sh testdata/init.sh "$@"`
	cmd := exec.CommandContext(ctx, "sh", "-c", join, "sh", os.Args[0], "-test.v", "-test.timeout=30m",
		"-test.run=^"+t.Name()+"$/"+proofs)
	cmd.Env = append(os.Environ(), "CGROUPS="+strings.Join(cgroups, " "), programsVariable+"="+programs)
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS |
			syscall.CLONE_NEWIPC,
		Pdeathsig: syscall.SIGKILL,
	}
	check(t, cmd.Run())
}

// makeCgroups makes a cgroup in each hierarchy, for the life of the test. No existing cgroup is changed.
func makeCgroups(t *testing.T) []string {
	own, err := os.ReadFile("/proc/self/cgroup")
	check(t, err)
	_, err = os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers"))
	unified := err == nil
	var made []string
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		controllers := strings.TrimPrefix(fields[1], "name=")
		if unified != (controllers == "") {
			continue
		}
		parent := filepath.Join(cgroupRoot, controllers, fields[2])
		for unified && parent != cgroupRoot && !handsDownControllers(parent) {
			parent = filepath.Dir(parent)
		}
		dir := filepath.Join(parent, fmt.Sprint("clusterctl-e2e-", os.Getpid()))
		if err := os.Mkdir(dir, 0o755); err != nil {
			t.Skipf("SKIPPED: this host allows no new cgroups: %v", err)
		}
		t.Cleanup(func() { removeCgroup(t, dir) })
		if unified && !handsDownControllers(parent) {
			t.Skipf("SKIPPED: %s does not hand down the controllers that kubelet needs", parent)
		}
		if controllers == "cpuset" { // It starts with no CPU and no memory node.
			for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
				value, err := os.ReadFile(filepath.Join(parent, name))
				check(t, err)
				check(t, os.WriteFile(filepath.Join(dir, name), value, 0))
			}
		}
		made = append(made, dir)
	}
	return made
}

func handsDownControllers(cgroup string) bool {
	enabled, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.subtree_control"))
	return !slices.ContainsFunc([]string{"cpu", "cpuset", "memory", "pids"}, func(controller string) bool {
		return !slices.Contains(strings.Fields(string(enabled)), controller)
	})
}

// removeCgroup waits for the last processes to die, and removes children before their parents.
func removeCgroup(t *testing.T, root string) {
	var dirs []string
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	}))
	deadline := time.Now().Add(time.Minute)
	for _, dir := range slices.Backward(dirs) {
		for err := syscall.Rmdir(dir); err != nil; err = syscall.Rmdir(dir) {
			if time.Now().After(deadline) {
				t.Fatalf("removing %s: %v", dir, err)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
}
