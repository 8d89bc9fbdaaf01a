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

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/private"
	"github.com/clusterctl/clusterctl/internal/controllerstate"
	"github.com/clusterctl/clusterctl/internal/lease"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// repairTimeout bounds a repair's writes, for which a person's run may have to wait, and is enough to outwait a dead run's lock.
const repairTimeout = 20 * time.Second

// errOutrun ends a repair that a person has come before.
var errOutrun = errors.New("a run or a pause came first")

// pass compares the cluster with its revision, and makes the repairs. waiting says why it makes none.
func (l *loop) pass(ctx context.Context, dns bool) (waiting string, err error) {
	store, err := kube.ReadHistory(ctx, l.reader)
	if err != nil {
		return "", err
	}
	if why := doubt(store); why != "" {
		l.release()
		return why, nil
	}
	state, err := controllerstate.Read(ctx, l.reader)
	if err = cmp.Or(err, l.hold(ctx, store)); err != nil {
		return "", err
	}
	began := time.Now()
	l.backoff.forget(began)
	dns = dns && l.held.revision.Cluster.Zone != ""
	r, result, err := l.plan(ctx, state, dns, false)
	l.rest(time.Since(began))
	if result != nil && len(result.Plan.Changes()) > 0 && !result.Plan.Refused() {
		switch holder, err := lease.HolderOf(ctx, l.reader, metav1.NamespaceSystem, lease.RunLock); {
		case err != nil:
			return "", err
		case holder != nil:
			l.passAt(time.Now().Add(time.Second), dns)
			return "the lock is held by " + holder.String(), nil
		}
		r, result, err = l.plan(ctx, state, dns, true)
	}
	switch {
	case result == nil && (errors.Is(err, errOutrun) || errors.Is(err, lease.ErrHeld)):
		l.passNow(dns)
		return errOutrun.Error(), nil
	case result == nil:
		return "", err
	case r.paused:
		waiting = pausedReason
	}
	return waiting, errors.Join(l.settle(ctx, r, result), failure(result))
}

// repair is one plan's [private.Repairs].
type repair struct {
	*policy
	loop   *loop
	health *clusterctl.Health // nil for one that writes
}

func (l *loop) plan(ctx context.Context, state controllerstate.State, dns, writes bool) (*repair, *clusterctl.Result, error) {
	r := &repair{loop: l, policy: &policy{
		held: l.held, force: l.ForceConflicts, paused: state.Paused != "", backoff: l.backoff, checksums: state.Checksums,
		findings: map[string][]finding{}, missing: map[upup.Key]bool{},
	}}
	opts := l.options()
	opts.Overrides, opts.NoWait, opts.Timeout = l.held.overrides, true, repairTimeout
	if !dns {
		opts.Only = clusterctl.Kubernetes
	}
	if l.ForceConflicts {
		opts.Grants = []upup.Grant{{Consent: upup.ForceConflicts}}
	}
	opts.Events.Warning = func(err error) { l.Log.Warn("Trouble in a pass", "error", err) }
	result, err := private.Root.Repair(ctx, l.held.spec, opts, writes, r)
	return r, result, err
}

func (r *repair) Opened(dns *scaleway.Target) { r.lastWritten = dns.LastWritten }

func (r *repair) Assessed(health *clusterctl.Health) { r.health = health }

// Locked looks again at all that the preview went by: only now can no run come between.
func (r *repair) Locked(ctx context.Context) error {
	store, err := kube.ReadHistory(ctx, r.loop.reader)
	if err != nil {
		return err
	}
	state, err := controllerstate.Read(ctx, r.loop.reader)
	if err == nil && (state.Paused != "" || !r.is(store.Current())) {
		return errOutrun
	}
	r.checksums = state.Checksums
	return cmp.Or(err, r.loop.leadership.Check())
}

// settle takes in what a plan found and did.
func (l *loop) settle(ctx context.Context, r *repair, result *clusterctl.Result) error {
	for _, target := range result.Plan.Targets {
		if len(target.Steps) > 0 || target.Err == nil {
			l.findings[target.Name] = r.findings[target.Name]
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
	for target, findings := range r.findings { // an earlier plan's retry may be long past, as in an outage
		for _, found := range findings {
			if !found.retry.IsZero() {
				l.passAt(found.retry, target == clusterctl.DNS)
			}
		}
	}
	if r.health != nil {
		l.metrics.setUnready(r.health, l.findings[clusterctl.Kubernetes])
	}
	return l.rememberRecords(ctx, r, result, repaired)
}

// rememberRecords stores the checksums of the record sets that follow the cluster and are now right, where the
// revision does not have them. A later one that differs is then a person's run's.
func (l *loop) rememberRecords(ctx context.Context, r *repair, result *clusterctl.Result, repaired []*upup.Step) error {
	checksums := maps.Clone(r.checksums)
	for key, task := range r.tasks {
		record, ok := task.(*scaleway.DNSRecord)
		if !ok || record.ValuesFrom == "" {
			continue
		}
		step := result.Plan.Step(key)
		if step == nil || !slices.Contains(repaired, step) && (step.Action != upup.NoOp || step.Ignored || step.Err != nil || len(step.Warnings) > 0) {
			continue
		}
		checksum, _ := r.lastWritten(record)
		if _, hasOwn := checksums[key]; hasOwn || checksum != r.revision.Checksums[key] {
			checksums[key] = checksum
		}
	}
	if maps.Equal(checksums, r.checksums) {
		return nil
	}
	maps.DeleteFunc(checksums, func(key upup.Key, _ string) bool { return r.tasks[key] == nil })
	return controllerstate.SetChecksums(ctx, l.writer, checksums)
}

// failure says what a plan could not read, and which repairs failed.
func failure(result *clusterctl.Result) error {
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
