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
			if err := s.prepare(ctx, r, t); err != nil {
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

func (s *stage) prepare(ctx context.Context, r row, t trial) error {
	if err := s.empty(ctx); err != nil {
		return err
	}
	if err := s.expect(ctx, 0); err != nil {
		return err
	}
	if err := writeWorkload(s.dir, t.objects, 0); err != nil || r.creates {
		return err
	}
	if _, _, err := s.run(ctx, trial{t.tool, install[t.tool], 0, t.objects}, s.direct); err != nil {
		return err
	}
	return writeWorkload(s.dir, t.objects, r.changed)
}

func (s *stage) sample(ctx context.Context, r row, t trial, results map[trial]*result) error {
	m, kubeconfig := results[t], s.direct
	if m == nil || r.delay > 0 {
		kubeconfig = s.proxied
	}
	s.requests.Store(0)
	state, took, err := s.run(ctx, t, kubeconfig)
	if err != nil {
		return err
	}
	if m == nil {
		results[t] = &result{requests: s.requests.Load()}
	} else {
		m.times, m.cpuTimes = append(m.times, took), append(m.cpuTimes, state.UserTime()+state.SystemTime())
		m.peakBytes = max(m.peakBytes, peakBytes(state))
	}
	return s.expect(ctx, t.objects)
}

func (s *stage) expect(ctx context.Context, objects int) error {
	count, err := s.count(ctx)
	if err == nil && count != objects {
		return fmt.Errorf("the server has %d objects, where it should have %d", count, objects)
	}
	return err
}

func (s *stage) run(ctx context.Context, t trial, kubeconfig string) (*os.ProcessState, time.Duration, error) {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return nil, 0, err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, s.programs[t.tool], strings.Fields(t.args)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.Env = append(s.sandbox.Env(), "KUBECONFIG="+kubeconfig, "KUBECTL_EXTERNAL_DIFF=", "HELM_DRIVER=secret", "HELM_NAMESPACE="+namespace,
		"HELM_CACHE_HOME="+s.dir, "HELM_CONFIG_HOME="+s.dir, "HELM_DATA_HOME="+s.dir)
	began := time.Now()
	err = cmd.Run()
	took := time.Since(began)
	if cmd.ProcessState == nil {
		return nil, 0, err
	}
	if status := cmd.ProcessState.ExitCode(); status != t.status {
		output, _ := os.ReadFile(log.Name()) // only to explain the status
		return nil, 0, fmt.Errorf("%v ended with status %d, not %d:\n%s", t, status, t.status, output[max(len(output)-2000, 0):])
	}
	return cmd.ProcessState, took, nil
}

func peakBytes(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}
