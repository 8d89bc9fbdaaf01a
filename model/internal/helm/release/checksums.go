package release

import (
	"context"
	"reflect"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// keepChecksums spares the pods a restart where an upgrade changes a checksum only because lookup now finds the
// password that the install generated. The chart then computes the checksum of the same Secret in another way.
func (r *Release) keepChecksums(ctx context.Context) {
	before, applied, after := r.before, r.applied, r.last
	if before == nil || before.err != nil || after.err != nil || before.held == nil || len(after.answers) == 0 {
		return
	}
	var moved []record.Field
	for f, digest := range applied.Fields {
		if text := after.objects.Text(f); f.IsChecksum(text) && before.fieldDigest(f) == digest &&
			text != before.objects.Text(f) {
			moved = append(moved, f)
		}
	}
	if len(moved) == 0 {
		return
	}
	// This render differs from the former only in what lookup finds.
	renewed := r.state.Renewed
	r.state.Renewed = applied.Renewed
	between := r.newPass(ctx, after.view, occasion{revision: before.revision, install: before.install})
	r.state.Renewed = renewed
	checksums := map[record.Field]string{}
	for f := range applied.Fields {
		if f.IsChecksum(before.objects.Text(f)) {
			checksums[f] = ""
		}
	}
	if between.err != nil || between.digest(checksums) != before.digest(checksums) {
		return
	}
	pinned := r.values.Pinned(before.objects)
	for _, f := range moved {
		content, isPinned := pinned[f]
		if !isPinned {
			content = before.objects.Content(f)
		}
		if reflect.DeepEqual(between.objects.Content(f), after.objects.Content(f)) {
			r.values.Pin(f, after.objects, content)
		}
	}
}
