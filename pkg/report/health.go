package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Health writes a cluster's health for a person.
func Health(w io.Writer, r *health.Cluster) error {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	problems := func(list []health.Problem) {
		const most = 5 // for one reason; every reason is shown
		seen, more := map[string]int{}, 0
		for _, problem := range list {
			if seen[problem.Reason]++; seen[problem.Reason] > most {
				more++
			} else {
				line("    %s: %s", problem.Address, problem.Reason)
			}
		}
		if more > 0 {
			line("    and %d more, for the same reasons", more)
		}
	}
	pick := func(good bool, yes, no string) string {
		if good {
			return yes
		}
		return no
	}

	for _, addon := range r.Addons {
		line("addon %s: %s (%d of %d objects)", addon.Name,
			pick(addon.Suspended, "suspended, ", "")+pick(addon.Ready, "ready", "not ready"),
			addon.Objects-len(addon.Problems), addon.Objects)
		problems(addon.Problems)
		for _, warning := range addon.Warnings {
			line("    warning: %s", warning)
		}
	}
	for _, name := range r.Suspended {
		if !slices.ContainsFunc(r.Addons, func(a health.Addon) bool { return a.Name == name }) {
			line("addon %s: suspended", name)
		}
	}
	for _, zone := range r.Zones {
		line("zone %s: %d of %d record sets published", zone.Zone, zone.RecordSets-len(zone.Problems), zone.RecordSets)
		problems(zone.Problems)
	}
	for _, name := range r.Placeholders {
		line("    %s: placeholder, waiting for its real address", name)
	}
	for _, etcd := range r.Etcd {
		var members []string
		for _, member := range etcd.Members {
			members = append(members, member.Name+" "+member.Address)
		}
		line("etcd %s: %s (%s)", etcd.Name, pick(etcd.Published, "published", "not published"),
			strings.Join(members, ", "))
		problems(etcd.Problems)
	}
	var additions []upup.Addition
	for _, added := range r.Additions {
		additions = append(additions, upup.Addition{Address: upup.Key(added.Address), Path: added.Path,
			Manager: added.Manager})
	}
	renderBlocks(&out, Style{}, additionsBlock(additions, false))
	for _, address := range r.UnusedRecords {
		line("unused record: %s holds the generated passwords of an addon that was removed", address)
	}
	if r.Lock != nil {
		line("lock: held by %s, since %s", r.Lock.Holder, r.Lock.Since.UTC().Format(time.RFC3339))
	} else if r.LockRead {
		line("lock: free")
	}
	if c := r.Controller; c != nil {
		line("controller: %s", controllerLine(c))
		if c.Paused != "" {
			line("    paused by %s", c.Paused)
		} else if c.Waiting != "" {
			line("    waiting: %s", c.Waiting)
		}
		problems(c.Reports)
	}
	for _, warning := range r.Warnings {
		line("warning: %s", warning)
	}
	for _, err := range r.Errors {
		line("not evaluated: %s", err)
	}
	if r.PendingChanges > 0 {
		line("pending changes: %d, which `clusterctl update` shows", r.PendingChanges)
	}
	line("\nThe cluster %s is %s.%s", r.Cluster, pick(r.Healthy, "healthy", "not healthy"),
		pick(r.Partial, " Only a part of it was looked at.", ""))
	_, err := io.WriteString(w, printable.Text(out.String()))
	return err
}

func controllerLine(c *health.Controller) string {
	text := "no leader"
	if c.Leader != "" {
		text = "led by " + c.Leader
	}
	if c.Revision != 0 {
		text += fmt.Sprintf(", holds revision %d", c.Revision)
	}
	if !c.LastPass.IsZero() {
		text += ", last pass " + c.LastPass.UTC().Format(time.RFC3339)
	}
	return text
}
