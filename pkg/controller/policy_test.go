package controller

import (
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

func manifest(addon, apiVersion, kind string) *kube.Manifest {
	return &kube.Manifest{Addon: addon, Object: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": "a"},
	}}}
}

func values(ttl int64, all ...any) upup.Document { return upup.Document{"ttl": ttl, "values": all} }

func TestWhatIsRepaired(t *testing.T) {
	var (
		create, changed = upup.Step{Action: upup.Create}, []upup.Field{{Path: "a"}}
		settings        = manifest("shop", "v1", "ConfigMap")
		webhook         = func(addon string) *kube.Manifest {
			return manifest(addon, "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
		}
		hook, secret, user = manifest("hooked", "batch/v1", "Job"), manifest("shop", "v1", "Secret"), manifest("shop",
			"apps/v1", "Deployment")
		static    = &dns.RecordSet{Name: "www", Type: "A"}
		following = &dns.RecordSet{Name: "api", Type: "A", ValuesFrom: "NodeAddresses/x/", FromNodes: true}
		moved     = upup.Step{Action: upup.Update, Fields: changed}
		edited    = func(before upup.Document) upup.Step {
			return upup.Step{Action: upup.Update, Fields: changed, Drift: true, Before: before,
				After: values(60, "a", "b")}
		}
	)
	hook.Hook, secret.Redacted, user.After = &kube.Hook{Events: []string{"post-install"}}, []nested.Path{
		"/data/a",
	}, []upup.Key{
		"Secret/gone",
	}
	gone := manifest("shop", "v1", "Secret")
	gone.Object.SetName("gone")
	for name, c := range map[string]struct {
		task          upup.Task
		step          upup.Step
		live, own     string // checksums. The revision has "stored", which is also what a static record's task states.
		force, paused bool
		left          string
	}{
		"deleted":            {task: settings, step: create},
		"a field is deleted": {task: settings, step: moved},
		"paused":             {task: settings, step: create, paused: true, left: "paused"},
		"being deleted": {task: settings, step: upup.Step{Action: upup.Create, Owned: true},
			left: "deleting it"},
		"set by someone": {
			task: settings, step: upup.Step{
				Action: upup.Update, Fields: changed, Guards: []upup.Guard{{Reason: "overrule"}},
			}, left: "overrule",
		},
		"set by someone, forced": {
			task: settings, step: upup.Step{
				Action: upup.Update, Fields: changed, Guards: []upup.Guard{{Granted: true}},
			},
		},
		"made anew by someone": {task: settings, step: upup.Step{Action: upup.Update, Adopts: true},
			left: "never adopts"},
		"immutable":           {task: settings, step: upup.Step{Action: upup.Replace}, left: "replaced"},
		"not in the revision": {step: upup.Step{Action: upup.Delete}, left: "never prunes"},
		"its own": {task: manifest("controller", "apps/v1", "Deployment"), step: create,
			left: "its own objects"},
		"a claim": {task: manifest("shop", "v1", "PersistentVolumeClaim"), step: create,
			left: "come back empty"},
		"a CRD": {task: manifest("shop", "apiextensions.k8s.io/v1", "CustomResourceDefinition"),
			step: create, left: "come back empty"},
		"a Job":                  {task: manifest("shop", "batch/v1", "Job"), step: create, left: "may have finished"},
		"a webhook":              {task: webhook("shop"), step: create},
		"a webhook beside hooks": {task: webhook("hooked"), step: create, left: "hooks"},
		"holes": {
			task: secret, step: upup.Step{Ignored: true, Warnings: []string{"it lacks values"}}, left: "lacks values",
		},
		"its Secret is gone":       {task: user, step: create, left: "so is Secret/gone"},
		"a deleted set":            {task: static, step: create, live: "stored"},
		"a set that a run removed": {task: static, step: create, left: "a run has"},
		"a set that a run wrote":   {task: static, step: moved, live: "other", force: true, left: "a run has"},
		"a deleted value":          {task: static, step: edited(values(60, "a")), live: "stored"},
		"another value":            {task: static, step: edited(values(60, "c")), live: "stored", left: "other values"},
		"another TTL":              {task: static, step: edited(values(5, "a")), live: "stored", left: "other values"},
		"another value, forced":    {task: static, step: edited(values(60, "c")), live: "stored", force: true},
		"an address moves":         {task: following, step: moved, live: "stored"},
		"it moves again":           {task: following, step: moved, live: "own", own: "own"},
		"a run has pinned it":      {task: following, step: moved, live: "other", own: "own", left: "a run has"},
		"no address": {
			task: following, step: upup.Step{Action: upup.Update, Fields: changed, Unknown: []string{"values"}},
			live: "stored", left: "no address",
		},
		"a placeholder gives way": {
			task: following, step: upup.Step{Action: upup.Delete, InputFrom: following.ValuesFrom,
				Before: upup.Document{
					"placeholder": true,
				}},
			live: "stored",
		},
	} {
		all, step := []upup.Task{hook}, c.step
		if step.Target = run.Kubernetes; c.task != nil {
			all, step.Address, step.Addon = append(all, c.task), c.task.Meta().Key, c.task.Meta().Addon
		}
		if step.Address.Type() == "DNSRecord" {
			step.Target = run.DNS
		}
		// The graph only has to hold the tasks, so what they depend on is a stand-in.
		graph, err := upup.NewGraph(append(all, &kube.NodeAddresses{AddressType: "x"}, gone))
		if err != nil {
			t.Fatal(err)
		}
		stored := &history.Revision{Checksums: map[upup.Key]string{step.Address: "stored"}}
		p := &policy{
			desiredRevision: newDesiredRevision(&revision.Snapshot{Stored: stored, Graph: graph}, nil),
			force:           c.force, paused: c.paused, backoff: backoff{}, checksums: map[upup.Key]string{},
			findings: map[string][]finding{}, missing: map[upup.Key]bool{"Secret/gone": true},
		}
		if c.own != "" {
			p.checksums[step.Address] = c.own
		}
		left, reason := p.filter(&step, step.Address, tasks.Written{Checksum: c.live, AsWanted: c.live == "stored"}), ""
		for _, found := range p.findings[step.Target] {
			reason = found.reason
		}
		if left != (c.left != "") || !strings.Contains(reason, c.left) {
			t.Errorf("%s: left is %t, with %q; want %q", name, left, reason, c.left)
		}
	}
}

func TestBackoffGrowsAndIsForgotten(t *testing.T) {
	b, now := backoff{}, time.Unix(0, 0)
	step := &upup.Step{Address: "ConfigMap/a/b", Fields: []upup.Field{{Manager: "argocd"}}}
	for i, seconds := range []int{0, 0, 0, 10, 20, 40, 80, 160, 300, 300} {
		want := time.Duration(seconds) * time.Second
		until, reason := b.delay(step, now)
		if want == 0 && reason != "" ||
			want > 0 && (until.Sub(now) != want || !strings.HasPrefix(reason, "argocd keeps")) {
			t.Fatalf("repair %d waits %s, because %q; want %s", i+1, until.Sub(now), reason, want)
		}
		now = now.Add(want)
		b.forget(now)
		b.note(step.Address, now, nil)
	}
	b.note(step.Address, now, errors.New("denied"))
	if _, reason := b.delay(step, now); !strings.HasPrefix(reason, "its repair fails") ||
		!strings.HasSuffix(reason, "denied") {
		t.Errorf("after a repair that failed: %q", reason)
	}
	if b.forget(now.Add(memory + time.Second)); len(b) > 0 {
		t.Errorf("it still remembers %v", b)
	}
}

func TestWaitReason(t *testing.T) {
	good := &history.Revision{Number: 2, Outcome: history.Succeeded}
	for _, c := range []struct {
		latest *history.Revision
		marked int
		want   string
	}{
		{good, 2, ""},
		{good, 0, "stored no revision"},
		{good, 3, "stored no revision"}, // someone has deleted the latest
		{&history.Revision{Number: 2, Outcome: history.Failed}, 2, ""},
		{&history.Revision{Number: 2, Outcome: history.Interrupted}, 1, ""},
		{&history.Revision{Number: 2, Outcome: history.Succeeded, Partial: true}, 2, "whole cluster"},
		{&history.Revision{Number: 2, Outcome: history.Unreadable, Err: history.ErrNewer}, 2, "newer"},
	} {
		store := &history.Store{
			Marked: c.marked, Revisions: []*history.Revision{{Number: 1, Outcome: history.Succeeded}, c.latest},
		}
		if got := waitReason(store); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v, marked %d: %q, want %q", c.latest, c.marked, got, c.want)
		}
	}
}
