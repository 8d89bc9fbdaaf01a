package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/upup"
)

// repairTimeout bounds the writes of each addon's repair, for which a person's run may have to wait, and is enough to
// outwait a dead run's lock.
const repairTimeout = 20 * time.Second

// errConcurrentRun ends a repair that a person has come before.
var errConcurrentRun = errors.New("a run or a pause came first")

// pass compares the cluster with its revision, and makes the repairs. waiting says why it makes none.
func (l *loop) pass(ctx context.Context, dns bool) (waiting string, err error) {
	store, err := kube.ReadHistory(ctx, l.reader)
	if err != nil {
		return "", err
	}
	if why := waitReason(store); why != "" {
		l.release()
		return why, nil
	}
	stored, err := state.Read(ctx, l.reader)
	if err = cmp.Or(err, l.hold(ctx, store)); err != nil {
		return "", err
	}
	began := time.Now()
	l.backoff.forget(began)
	dns = dns && l.desired.revision.Cluster.Zone != ""
	p, result, err := l.plan(ctx, stored, dns, false)
	l.rest(time.Since(began))
	if result != nil && len(result.Plan.Changes()) > 0 && !result.Plan.Refused() {
		switch holder, err := lease.HolderOf(ctx, l.reader, metav1.NamespaceSystem, lease.RunLock); {
		case err != nil:
			return "", err
		case holder != nil:
			l.passAt(time.Now().Add(time.Second), dns)
			return "the lock is held by " + holder.String(), nil
		}
		p, result, err = l.plan(ctx, stored, dns, true)
	}
	switch {
	case result == nil && (errors.Is(err, errConcurrentRun) || errors.Is(err, lease.ErrHeld)):
		l.passNow(dns)
		return errConcurrentRun.Error(), nil
	case result == nil:
		return "", err
	case p.paused:
		waiting = pausedReason
	}
	return waiting, errors.Join(l.settle(ctx, p, result), failure(result))
}

// plan makes one run, which with writes takes the lock and repairs.
func (l *loop) plan(ctx context.Context, stored state.State, dns, writes bool) (*policy, *run.Result, error) {
	p := &policy{
		desiredRevision: l.desired, force: l.ForceConflicts, paused: stored.Paused != "", backoff: l.backoff,
		checksums: stored.Checksums, findings: map[string][]finding{}, missing: map[upup.Key]bool{},
	}
	opts := l.options()
	opts.NoWait, opts.Timeout = true, repairTimeout
	if !dns {
		opts.Only = run.Kubernetes
	}
	if l.ForceConflicts {
		opts.Grants = []upup.Grant{{Consent: upup.ForceConflicts}}
	}
	opts.Events.Warning = func(err error) { l.Log.Warn("Trouble in a pass", "error", err) }
	result, err := run.Do(ctx, run.Request{
		Mode: run.ModeRepair, Execute: writes, Revision: l.desired.snapshot, Filter: p.filter,
		Locked: func(ctx context.Context) error { return l.locked(ctx, p) },
	}, opts)
	return p, result, err
}

// locked looks again at all that the preview went by: only now can no run come between.
func (l *loop) locked(ctx context.Context, p *policy) error {
	store, err := kube.ReadHistory(ctx, l.reader)
	if err != nil {
		return err
	}
	stored, err := state.Read(ctx, l.reader)
	if err == nil && (stored.Paused != "" || !p.is(store.Current())) {
		return errConcurrentRun
	}
	p.checksums = stored.Checksums
	return cmp.Or(err, l.leadership.Check())
}

// settle takes in what a plan found and did.
func (l *loop) settle(ctx context.Context, p *policy, result *run.Result) error {
	for _, target := range result.Plan.Targets {
		if len(target.Steps) > 0 || target.Err == nil {
			l.findings[target.Name] = p.findings[target.Name]
		}
	}
	var repaired []*upup.Step
	if result.Execution != nil {
		for _, event := range result.Execution.Outcomes {
			step := event.Step
			// To follow an address is no fight, however often that moves.
			switch follows := step.InputFrom != "" && !step.Drift; {
			case !event.Written && step.Action != upup.NoOp:
				l.backoff.note(step.Address, time.Now(), event.Err)
			case event.Written && !follows:
				l.backoff.note(step.Address, time.Now(), nil)
			}
			if event.Written {
				repaired = append(repaired, step)
			}
		}
		l.passSoon() // to see the repairs become ready
	}
	l.announce(ctx, repaired)
	for target, findings := range p.findings { // an earlier plan's retry may be long past, as in an outage
		for _, found := range findings {
			if !found.retry.IsZero() {
				l.passAt(found.retry, target == run.DNS)
			}
		}
	}
	if result.Health != nil {
		l.metrics.setUnready(result.Health, l.findings[run.Kubernetes])
	}
	return l.rememberRecords(ctx, p, result, repaired)
}

// rememberRecords stores the checksums of the record sets that follow the cluster and are now right, where the
// revision does not have them. A later one that differs is then a person's run's.
func (l *loop) rememberRecords(ctx context.Context, p *policy, result *run.Result, repaired []*upup.Step) error {
	checksums := maps.Clone(p.checksums)
	for key, checksum := range result.Checksums() {
		step := result.Plan.Step(key)
		if step == nil || !slices.Contains(repaired, step) && (step.Action != upup.NoOp || step.Ignored ||
			step.Err != nil || len(step.Warnings) > 0) {
			continue
		}
		if _, hasOwn := checksums[key]; hasOwn || checksum != p.revision.Checksums[key] {
			checksums[key] = checksum
		}
	}
	if maps.Equal(checksums, p.checksums) {
		return nil
	}
	maps.DeleteFunc(checksums, func(key upup.Key, _ string) bool { return p.tasks[key] == nil })
	return state.SetChecksums(ctx, l.writer, checksums)
}

// failure says what a plan could not read, and which repairs failed.
func failure(result *run.Result) error {
	var errs []error
	for _, target := range result.Plan.Targets {
		if errs = append(errs, target.Err); target.Refusal != "" {
			errs = append(errs, errors.New(target.Refusal))
		}
		for _, step := range target.Steps {
			if step.Err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", step.Address, step.Err))
				break // the others are among the findings
			}
		}
	}
	if result.Execution != nil {
		errs = append(errs, result.Execution.Err)
		for _, event := range result.Execution.Outcomes {
			if event.State == upup.Failed && event.Step.Err == nil {
				errs = append(errs, fmt.Errorf("%s: %w", event.Step.Address, event.Err))
			}
		}
	}
	return errors.Join(errs...)
}
