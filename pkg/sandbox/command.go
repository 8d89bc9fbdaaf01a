package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// Run runs a command to its end and returns its exit status as a shell would. Each of the signals reaches it once.
// It is killed if the caller dies; without a terminal, so is whatever it started. The caller sets its Env.
func (s *Sandbox) Run(cmd *exec.Cmd, signals <-chan os.Signal) (int, error) {
	// On a terminal the command stays in our process group, where it may read the keyboard.
	_, onTerminal := foregroundGroup()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !onTerminal}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	target := cmd.Process.Pid
	if !onTerminal {
		target = -target
		defer syscall.Kill(target, syscall.SIGKILL) //nolint:errcheck // Usually nothing is left.
	}
	guardErr := s.workspace.guard(target)
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			if number, ok := received.(syscall.Signal); ok && !typed(number) {
				_ = syscall.Kill(target, number) // It fails only when the command has just ended.
			}
		case err := <-exited:
			if _, failed := errors.AsType[*exec.ExitError](err); failed {
				err = nil
			}
			return shellStatus(cmd.ProcessState), errors.Join(err, guardErr, s.workspace.guard(0))
		}
	}
}

// typed reports whether the terminal has sent the signal to the command too. A second Ctrl-C means "stop at once".
func typed(signal syscall.Signal) bool {
	group, _ := foregroundGroup()
	return (signal == syscall.SIGINT || signal == syscall.SIGQUIT) && group == syscall.Getpgrp()
}

func foregroundGroup() (group int, onTerminal bool) {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return 0, false
	}
	defer terminal.Close()
	group, err = unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return group, err == nil
}

func shellStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
