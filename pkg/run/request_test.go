package run

import (
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/upup"
)

func TestARequestThatContradictsItselfIsRefused(t *testing.T) {
	spec, earlier, disown := &Spec{}, &revision.Snapshot{}, Options{DisownAddons: []string{"a"}}
	for _, c := range []struct {
		request Request
		opts    Options
		want    string
	}{
		{Request{Mode: ModeUpdate}, Options{}, "update needs a spec"},
		{Request{Mode: ModeDelete, Spec: spec, Revision: earlier}, Options{}, "delete needs a spec, and no revision"},
		{Request{Mode: ModeRollback, Spec: spec}, Options{}, "rollback needs a revision"},
		{Request{Mode: ModeDelete, Spec: spec}, disown, "only Plan and Update can disown"},
		{ApplyRequest(&planfile.Saved{}, spec), disown, "only Plan and Update can disown"},
		{Request{Mode: ModeDisown, Spec: spec}, Options{}, "nothing is named"},
		{Request{Mode: ModeDelete, Spec: spec, Approved: &planfile.Saved{}}, Options{}, "not one for delete"},
		{Request{Mode: ModeUpdate, Spec: spec, Approved: &planfile.Saved{Rollback: 1}}, Options{},
			"not one for update"},
		{Request{Mode: ModeStatus, Spec: spec, Execute: true}, Options{}, "nothing to execute"},
	} {
		if _, err := Do(t.Context(), c.request, c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

type unregistered struct{}

func (unregistered) Meta() upup.Meta { return upup.Meta{Key: "Invention/a"} }

func TestATaskTypeMustBeRegistered(t *testing.T) {
	graph, _ := upup.NewGraph([]upup.Task{unregistered{}})
	if err := checkTypes(graph); err == nil || !strings.Contains(err.Error(), "Invention") {
		t.Errorf("got %v", err)
	}
}
