package controller

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const ownAddon, pausedReason = "controller", "repairs are paused"

// finding is a difference from the revision that is left as it is.
type finding struct {
	address upup.Key
	addon   string
	missing bool
	reason  string
	// retry is set while the repair is only put off.
	retry time.Time
}

// policy decides, for one plan, which changes are repairs.
type policy struct {
	*desiredRevision
	force     bool
	paused    bool
	backoff   backoff
	checksums map[upup.Key]string // the controller's own

	mu       sync.Mutex // the targets are planned side by side
	findings map[string][]finding
	// missing has a key for each change that is left, and is true if its object is gone.
	missing map[upup.Key]bool
}

// filter returns true for each change that is not a repair, and notes why. It is the [run.Request.Filter] of a pass.
func (p *policy) filter(step *upup.Step, key upup.Key, last tasks.Written) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	task := p.tasks[key]
	found := finding{address: step.Address, addon: step.Addon, missing: step.Action == upup.Create}
	switch traits := traitsOf(task); {
	case slices.Contains(p.unhealthy, step.Addon):
		if step.Action != upup.NoOp {
			p.missing[key] = found.missing
		}
		return true
	case step.Err != nil:
		found.reason = step.Err.Error()
	case traits.Redacted && step.Ignored && len(step.Warnings) > 0: // The target lacks one of its values.
		found.missing, found.reason = !step.Owned, step.Warnings[0]+": run an update to correct that"
	case step.Action == upup.NoOp:
		if traits.OptionalInput && !step.Ignored && len(step.Warnings) > 0 { // no node gives it values
			found.reason = step.Warnings[0]
			p.findings[step.Target] = append(p.findings[step.Target], found)
		}
		return false
	case step.Action == upup.Update && len(step.Fields) == 0 && !step.Adopts:
		return true // no value differs
	default:
		if found.reason = p.objection(step, task, last); found.reason == "" {
			if found.retry, found.reason = p.backoff.delay(step, time.Now()); found.reason == "" {
				return false
			}
		}
	}
	p.findings[step.Target], p.missing[key] = append(p.findings[step.Target], found), found.missing
	return step.Err == nil
}

// traitsOf also takes nil, which is the task of a step that prunes.
func traitsOf(task tasks.Task) tasks.Traits {
	if task == nil {
		return tasks.Traits{}
	}
	return task.Traits()
}

// objection says why a change is a person's to make, or returns "".
func (p *policy) objection(step *upup.Step, task tasks.Task, last tasks.Written) string {
	var reason string
	switch {
	case step.Adopts:
		return "clusterctl no longer owns it, and the controller never adopts"
	case step.Action == upup.Replace:
		return "it would have to be replaced, which the controller never does"
	case step.Action == upup.Delete && step.InputFrom == "": // Otherwise its input has ceased to need it.
		return "clusterctl owns it, but it is not in the revision, and the controller never prunes"
	case step.Target == run.DNS:
		reason = p.recordObjection(step, task.Meta().Input, last)
	default:
		reason = p.objectObjection(step, task)
	}
	if i := slices.IndexFunc(step.Guards, func(guard upup.Guard) bool {
		return !guard.Granted
	}); reason == "" && i >= 0 {
		return step.Guards[i].Reason
	}
	if reason == "" && p.paused {
		return pausedReason
	}
	return reason
}

func (p *policy) objectObjection(step *upup.Step, task tasks.Task) string {
	object := kube.ObjectOf(task)
	if object == nil {
		return ""
	}
	switch kind, creates := kubeapi.KindOf(object), step.Action == upup.Create; {
	case step.Addon == ownAddon:
		return "the controller never writes its own objects: run an update to repair it"
	case creates && step.Owned:
		return "someone is deleting it"
	case creates && kubeapi.HoldsData(kind):
		return "it is gone, and would come back empty: restore it from a backup, or run an update to create it again"
	case creates && (kind == kubeapi.JobKind() || kind.String() == "Pod" && !slices.Contains([]string{
		"", "Always",
	}, nested.String(object.Object, "spec", "restartPolicy"))):
		return "it is gone, and may have finished: run an update to start it again"
	case kubeapi.IsWebhookConfiguration(kind) && p.withHooks[step.Addon]:
		return "the addon's hooks may be needed to complete it: run an update, which runs them"
	}
	needs := task.Meta().After
	// A checksum moves with a Secret's repair, and must not restart the pods without that.
	if slices.ContainsFunc(step.Fields, func(f upup.Field) bool {
		return strings.Contains(f.Path, redact.SecretsAnnotation)
	}) {
		for _, key := range needs {
			if _, left := p.missing[key]; left {
				return fmt.Sprintf("its pods would restart for %s, which is left as it is", key)
			}
		}
	}
	if step.Unverified != "" { // its kind may be what is gone
		needs = slices.Concat(needs, task.Meta().Needs)
	}
	if i := slices.IndexFunc(needs, func(key upup.Key) bool {
		return p.missing[key]
	}); i >= 0 && step.Action == upup.Create {
		return fmt.Sprintf("it is gone, and so is %s, which it needs", needs[i])
	}
	return ""
}

func (p *policy) recordObjection(step *upup.Step, input upup.Key, last tasks.Written) string {
	checksum, known := last.Checksum, last.AsWanted
	if input != "" {
		own, hasOwn := p.checksums[step.Address]
		stored := p.revision.Checksums[step.Address]
		known = hasOwn && checksum == own || checksum == stored && (stored != "" || !hasOwn)
	}
	switch {
	case len(step.Unknown) > 0 && (known || slices.Contains(step.Unknown, "type")):
		return strings.TrimPrefix(string(input), input.Type()+"/") + " has no address"
	case !known:
		return fmt.Sprintf(
			"a run has written or removed it since revision %d: run an update to bring it in line with the spec",
			p.revision.Number)
	case step.Action != upup.Create && step.Drift && !p.force && !onlyLacksValues(step):
		return "someone has set other values"
	}
	return ""
}

func onlyLacksValues(step *upup.Step) bool {
	wanted := nested.List(step.After, "values")
	return step.Before["ttl"] == step.After["ttl"] &&
		!slices.ContainsFunc(nested.List(step.Before, "values"), func(value any) bool {
			return !slices.Contains(wanted, value)
		})
}
