package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/clusterctl/clusterctl/model/sources"
)

// gitRepository is a temporary bare repository, in which the user's own git talks to one remote.
type gitRepository struct {
	url, dir    string
	limits      limits
	environment []string
	// plainHTTP is set if the remote, after the user's url.*.insteadOf, is on loopback.
	plainHTTP bool
	report    func(received int64, done bool)
}

func (f *Fetcher) openGit(ctx context.Context, address string) (*gitRepository, error) {
	dir, err := os.MkdirTemp("", "clusterctl-git-")
	if err != nil {
		return nil, err
	}
	r := &gitRepository{url: address, dir: dir, limits: f.limits, report: func(received int64, done bool) {
		tell(f, f.options.Progress, Progress{URL: Public(address), Received: received, Total: -1, Done: done})
	}}
	if r.environment = os.Environ(); f.options.Permit != nil {
		r.environment = anonymousGit(dir)
	}
	r.report(0, false)
	rewritten, err := r.run(ctx, nil, r.limits.file, "ls-remote", "--get-url", "--", address)
	if err != nil {
		r.close()
		return nil, err
	}
	scheme, host := sources.GitHost(strings.TrimSpace(string(rewritten)))
	r.plainHTTP = scheme == "http" && sources.IsLoopback(host)
	return r, nil
}

func (r *gitRepository) close() {
	r.report(r.size(), true)
	_ = os.RemoveAll(r.dir) // It is in the folder for temporary files.
}

// gitError is what git said when it failed by itself.
type gitError string

func (e gitError) Error() string { return "git failed: " + string(e) }

// run returns what git prints, which may be up to limit bytes. It ends a git that stalls or downloads too much.
func (r *gitRepository) run(ctx context.Context, input io.Reader, limit int64, args ...string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	settings := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "fetch.unpackLimit=1", "-c", "gc.auto=0",
		"-c", "maintenance.auto=false"}
	protocols := "https:ssh"
	if r.plainHTTP {
		protocols, settings = "http", append(settings, "-c", "http.followRedirects=false")
	}
	cmd := exec.CommandContext(ctx, "git", slices.Concat(settings, args)...)
	cmd.Dir, cmd.Stdin = r.dir, input
	cmd.Env = append(slices.DeleteFunc(slices.Clone(r.environment), namesRepository), "GIT_DIR="+r.dir,
		"GIT_ALLOW_PROTOCOL="+protocols, "GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never")
	// In a session of its own, ssh has no terminal to ask on, and git's children can be ended with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdout := &cappedBuffer{limit: limit, overflow: func() { cancel(r.errTooLarge()) }}
	stderr := &cappedBuffer{limit: 2000, overflow: func() {}}
	cmd.Stderr, cmd.WaitDelay = stderr, time.Second
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("a git source needs the program git on PATH: %w", err)
	}
	go r.watch(ctx, cancel, &stdout.received)
	_, copyErr := io.Copy(stdout, pipe)
	switch err = cmd.Wait(); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case r.size() > r.limits.file:
		return nil, r.errTooLarge()
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // A credential helper's daemon may keep standard error.
		return nil, gitError(cmp.Or(strings.Join(strings.Fields(string(stderr.data)), " "), err.Error()))
	}
	return stdout.data, copyErr
}

// namesRepository reports the variables that git sets for a hook, and that would lead it to the user's own repository.
func namesRepository(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains([]string{"GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY",
		"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE", "GIT_PREFIX",
		"GIT_QUARANTINE_PATH", "GIT_CONFIG"}, name)
}

// watch holds git to the limits of any other download.
func (r *gitRepository) watch(ctx context.Context, cancel context.CancelCauseFunc, printed *atomic.Int64) {
	start := time.Now()
	advanced, counted := start, int64(0)
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		stored := r.size()
		if received := stored + printed.Load(); received-counted >= stride {
			advanced, counted = time.Now(), received
			r.report(stored, false)
		}
		switch {
		case stored > r.limits.file:
			cancel(r.errTooLarge())
		case time.Since(advanced) > r.limits.patience:
			cancel(fmt.Errorf("the server is too slow: timed out, as it did not send %d KiB within the limit of %s",
				stride>>10, r.limits.patience))
		case time.Since(start) > r.limits.total:
			cancel(fmt.Errorf("the server is too slow: timed out, as the download did not end within the limit of %s",
				r.limits.total))
		}
	}
}

func (r *gitRepository) errTooLarge() error {
	return fmt.Errorf("the download is larger than the limit of %d MiB", r.limits.file>>20)
}

func (r *gitRepository) size() (total int64) {
	_ = filepath.WalkDir(r.dir, func(_ string, entry fs.DirEntry, err error) error { // Files come and go.
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// cappedBuffer keeps what is written up to its limit, and drops the rest.
type cappedBuffer struct {
	data     []byte
	limit    int64
	received atomic.Int64
	overflow func()
}

func (b *cappedBuffer) Write(more []byte) (int, error) {
	if b.received.Add(int64(len(more))) > b.limit {
		b.overflow()
	}
	b.data = append(b.data, more[:min(len(more), int(b.limit)-len(b.data))]...)
	return len(more), nil
}
