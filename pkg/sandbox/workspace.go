package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// janitorScript cleans up when its input ends, which the kernel sees to however the sandbox's owner dies, SIGKILL
// included, on Linux and macOS alike. The last line that it read lists what to kill.
const janitorScript = `
trap '' HUP INT TERM
while read -r line; do targets=$line; done
for target in $targets; do kill -s KILL -- "$target"; done
rm -rf "$1" || { sleep 1; rm -rf "$1"; }`

// workspace is a private folder and the processes that run in it. They form one process group, apart from the
// terminal's, so that Ctrl-C reaches only the user's command.
type workspace struct {
	dir       string
	starting  sync.Mutex // the first process founds the group
	group     int
	janitor   *exec.Cmd
	toJanitor io.WriteCloser
}

func newWorkspace() (*workspace, error) {
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(temp, "clusterctl-sandbox-")
	if err != nil {
		return nil, fmt.Errorf("making the sandbox's folder (TMPDIR says where): %w", err)
	}
	//nolint:noctx // It must outlive every context.
	w := &workspace{dir: dir, janitor: exec.Command("/bin/sh", "-c", janitorScript, "clusterctl-janitor", dir)}
	w.janitor.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	w.janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if w.toJanitor, err = w.janitor.StdinPipe(); err == nil {
		err = w.janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return w, nil
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) write(files map[string][]byte) error {
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(w.path(name)), 0o700),
			os.WriteFile(w.path(name), content, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// run starts a program in a subfolder, with only the given environment: etcd, for one, takes any ETCD_* variable for a
// flag.
func (w *workspace) run(folder, program string, env, args []string) (*process, error) {
	w.starting.Lock()
	defer w.starting.Unlock()
	name := filepath.Base(program)
	log, err := os.Create(w.path(folder + "/" + name + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...) //nolint:noctx // It outlives the context of the start.
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.path(folder), log, log
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + w.dir}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: w.group}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p := &process{name: name, log: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // failure reads the status from cmd.
	}()
	if w.group == 0 {
		w.group = cmd.Process.Pid
		if err := w.guard(0); err != nil {
			p.kill()
			return nil, err
		}
	}
	return p, nil
}

// guard has the janitor kill the workspace's group and one more process (negative: a group; zero: none).
func (w *workspace) guard(also int) error {
	var targets []any
	for _, target := range []int{-w.group, also} {
		if target != 0 {
			targets = append(targets, target)
		}
	}
	_, err := fmt.Fprintln(w.toJanitor, targets...)
	return err
}

// close removes the folder. The processes must have been killed.
func (w *workspace) close() error {
	w.group = 0 // Its id may be given out again.
	return errors.Join(w.guard(0), w.toJanitor.Close(), w.janitor.Wait(), os.RemoveAll(w.dir))
}

type process struct {
	name   string
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// kill does not ask politely: nothing here is worth saving, and kube-apiserver lingers over open watches.
func (p *process) kill() {
	if p == nil {
		return
	}
	_ = p.cmd.Process.Kill() // It fails only when the process has ended already.
	<-p.exited
}

// failure is nil while the process runs.
func (p *process) failure() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s ended (%s); its log ends with:\n%s", p.name, p.cmd.ProcessState, p.lastWords())
	default:
		return nil
	}
}

func (p *process) lastWords() string {
	log, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-8):], "\n")
}
