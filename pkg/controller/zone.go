package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// pollZone stands in for the watch that DNS providers lack. It asks for a pass when our record sets are not as they
// were.
func (l *loop) pollZone(ctx context.Context, h *desiredRevision) {
	opts := l.options()
	opts.Only = run.DNS
	for last := ""; ctx.Err() == nil; kubeapi.Sleep(ctx, l.DNSInterval) {
		now, err := fingerprint(run.Do(ctx, run.Request{Mode: run.ModeRepair, Revision: h.snapshot}, opts))
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			l.metrics.errors.Inc()
			l.Log.Error("The zone could not be listed", "error", err)
		}
		if l.setOutage(err) || now != last {
			l.passNow(true)
		}
		last = now
	}
}

func fingerprint(result *run.Result, err error) (string, error) {
	if result == nil {
		return "", err
	}
	target := result.Plan.Target(run.DNS)
	if target.Refusal != "" {
		return "", cmp.Or(target.Err, errors.New(target.Refusal))
	}
	var seen []any
	for _, step := range target.Steps {
		seen = append(seen, step.Address, step.Owned, step.Before, step.Why)
	}
	text, err := json.Marshal(seen)
	return string(text), cmp.Or(target.Err, err) // The zones that can be read still count.
}
