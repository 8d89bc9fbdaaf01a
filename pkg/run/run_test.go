package run_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

func specOf(t *testing.T, cluster, address string) *run.Spec {
	t.Helper()
	spec, err := run.Read("spec",
		strings.NewReader(fmt.Sprintf(`{apiVersion: clusterctl.dev/v1, kind: Cluster, metadata: {name: %s.example.com},
  spec: {dns: {zone: example.com, records: [{name: www.example.com, type: A, values: [%s]}]}}}`, cluster, address)))
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestEachEndOfARunHasItsError(t *testing.T) {
	dns := sandboxtest.Start(t, sandbox.Options{Zones: []string{"example.com"}, NoKubernetes: true}).DNS
	opts := run.Options{
		Scaleway: &scaleway.Credentials{APIURL: dns.URL, AccessKey: dns.AccessKey, SecretKey: dns.SecretKey},
	}
	ctx, spec, path := t.Context(), specOf(t, "prod", "192.0.2.1"), filepath.Join(t.TempDir(), "plan")
	ends := func(want error, planned, executed bool) func(*run.Result, error) *run.Result {
		return func(result *run.Result, err error) *run.Result {
			t.Helper()
			wrote := slices.ContainsFunc(dns.TakeRequests(), func(r sandbox.DNSRequest) bool {
				return r.Method != http.MethodGet
			})
			if !errors.Is(err, want) || (result != nil) != planned ||
				planned && (result.Execution != nil) != executed || wrote != executed {
				t.Fatalf("got %+v and %v, want %v; wrote: %v", result, err, want, wrote)
			}
			return result
		}
	}

	var previews sync.WaitGroup
	for range 4 {
		previews.Go(func() {
			if result, err := run.Plan(ctx, spec, opts); err != nil || len(result.Plan.Changes()) != 1 {
				t.Errorf("one of several runs at once: %v", err)
			}
		})
	}
	previews.Wait()

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	ends(context.Canceled, false, false)(run.Update(cancelled, spec, opts))
	calledOff := opts
	calledOff.Events.Executing = func(*upup.Plan) error { return io.EOF }
	ends(io.EOF, false, false)(run.Update(ctx, spec, calledOff))

	if err := ends(nil, true, false)(run.Plan(ctx, spec, opts)).Save(path); err != nil {
		t.Fatal(err)
	}
	ends(run.ErrStale, false, false)(run.Apply(ctx, path, specOf(t, "prod", "192.0.2.2"), opts))
	dns.SetFaults(sandbox.DNSFault{Method: http.MethodGet, Status: http.StatusForbidden, Times: 100})
	ends(run.ErrIncomplete, true, false)(run.Apply(ctx, path, spec, opts))
	dns.SetFaults(sandbox.DNSFault{Method: http.MethodPatch, Status: http.StatusForbidden, Times: 100})
	ends(run.ErrUnfinished, true, true)(run.Apply(ctx, path, spec, opts))
	dns.SetFaults()
	ends(nil, true, true)(run.Apply(ctx, path, spec, opts))

	moved := specOf(t, "prod", "192.0.2.3")
	outrun, shown := ends(nil, true, false)(run.Plan(ctx, specOf(t, "prod", "192.0.2.4"), opts)),
		ends(nil, true, false)(
			run.Plan(ctx, moved, opts))
	for _, narrower := range []run.Options{
		{Only: run.DNS}, {Addons: []string{"a"}}, {SkipAddons: []string{"a"}},
		{Overrides: map[string]upup.Lifecycle{"DNSRecord": upup.Ignore}},
	} {
		narrower.Scaleway = opts.Scaleway
		if result, err := shown.Apply(ctx, narrower); result != nil || err == nil {
			t.Errorf("a whole plan was applied with %+v", narrower)
		}
	}
	ends(nil, true, true)(shown.Apply(ctx, opts))
	ends(run.ErrStale, false, false)(outrun.Apply(ctx, opts))

	refused := ends(upup.ErrRefused, true, false)(run.Update(ctx, specOf(t, "other", "192.0.2.2"), opts))
	ends(upup.ErrRefused, true, false)(
		ends(upup.ErrRefused, true, false)(run.Plan(ctx, specOf(t, "other", "192.0.2.2"), opts)).Apply(ctx, opts))
	removal := ends(nil, true, false)(run.PlanDelete(ctx, spec, opts))
	if refused.Save(path) == nil || removal.Save(path) == nil {
		t.Error("a plan was saved that Apply would not execute")
	}
	ends(nil, true, true)(run.Delete(ctx, spec, opts))
}
