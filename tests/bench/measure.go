package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// workload is what a row's tools work on.
type workload interface {
	// available says why the workload cannot be had here, if that is so.
	available() error
	needsControllers() bool
	// prepare sets the server and the files up for a trial, and check sees that the trial has done its work.
	prepare(context.Context, *stage, row, trial) error
	check(context.Context, *stage, trial) error
}

// measure runs each trial once to warm up and to count its requests, and then the given number of times. Creations
// alternate between the tools, so that the server's ageing is no tool's burden. For a plan, each tool has the server
// to itself, with the objects as it installed them.
func (s *stage) measure(ctx context.Context, r row, runs int) (map[trial]*result, error) {
	s.delay.Store(int64(r.delay))
	rounds, repeats := 1, runs+1
	if r.creates {
		rounds, repeats = repeats, rounds
	}
	results := map[trial]*result{}
	for range rounds {
		for _, t := range r.trials {
			if err := r.workload.prepare(ctx, s, r, t); err != nil {
				return nil, err
			}
			for range repeats {
				if err := s.sample(ctx, r, t, results); err != nil {
					return nil, err
				}
			}
		}
	}
	return results, nil
}

func (s *stage) sample(ctx context.Context, r row, t trial, results map[trial]*result) error {
	m, kubeconfig := results[t], s.direct
	if m == nil || r.delay > 0 {
		kubeconfig = s.proxied
	}
	s.requests.Store(0)
	used, err := s.run(ctx, t, kubeconfig)
	if err != nil {
		return err
	}
	if m == nil {
		results[t] = &result{requests: s.requests.Load()}
	} else {
		m.times, m.cpuTimes = append(m.times, used.time), append(m.cpuTimes, used.cpuTime)
		m.peakBytes = max(m.peakBytes, used.peakBytes)
	}
	return r.workload.check(ctx, s, t)
}

// usage is what one run of a trial's commands took.
type usage struct {
	time, cpuTime time.Duration
	peakBytes     int64
}

func (u usage) asResult(requests int64) *result {
	return &result{[]time.Duration{u.time}, []time.Duration{u.cpuTime}, requests, u.peakBytes}
}

func (s *stage) run(ctx context.Context, t trial, kubeconfig string) (used usage, err error) {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return used, err
	}
	defer log.Close()
	for args := range strings.SplitSeq(t.args, ";") {
		cmd := exec.CommandContext(ctx, s.programs[t.tool], strings.Fields(args)...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
		cmd.Env = append(s.sandbox.Env(), "KUBECONFIG="+kubeconfig, "KUBECTL_EXTERNAL_DIFF=", "HELM_DRIVER=secret",
			"HELM_NAMESPACE="+namespace,
			"HELM_CACHE_HOME="+s.dir, "HELM_CONFIG_HOME="+s.dir, "HELM_DATA_HOME="+s.dir, "HELMFILE_CACHE_HOME="+s.dir)
		cmd.Env = append(cmd.Env, s.env...)
		began := time.Now()
		err = cmd.Run()
		used.time += time.Since(began)
		state := cmd.ProcessState
		if state == nil {
			return used, err
		}
		if status := state.ExitCode(); status != t.status {
			output, _ := os.ReadFile(log.Name()) // only to explain the status
			return used, fmt.Errorf("%v ended with status %d, not %d:\n%s", t, status, t.status,
				output[max(len(output)-2000, 0):])
		}
		used.cpuTime += state.UserTime() + state.SystemTime()
		used.peakBytes = max(used.peakBytes, peakBytes(state))
	}
	return used, nil
}

func peakBytes(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}
