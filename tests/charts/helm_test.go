package charts

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
)

var chartCount = flag.Int("charts", 8, "how many random charts to compare with Helm")

// TestAsHelm takes random charts through random changes. Whenever clusterctl installs or upgrades one, Helm does the
// same on another cluster, and both must have run the same hooks and left the same objects.
func TestAsHelm(t *testing.T) {
	t.Parallel()
	ours, helms := startCluster(t), startCluster(t)
	(&property{generate: generateChanges, play: func(tr *trial, words []string) {
		c := &comparison{
			trial: tr, ours: newSide(tr, ours), helms: newSide(tr, helms),
			traits: map[string]bool{}, counts: map[string]int{}, used: map[string]bool{},
		}
		for _, s := range []*side{c.ours, c.helms} {
			s.request(tr.t, http.MethodPost, pathIn("default", "configmaps"),
				fmt.Sprintf("metadata: {name: %s}\ndata: {read: v0}", tr.name))
		}
		for _, word := range words {
			c.play(word)
		}
	}}).check(t, *chartCount)
}

// A comparison is one release on two clusters.
type comparison struct {
	*trial
	ours, helms *side

	traits map[string]bool
	counts map[string]int // how often each kind of change was made, from which the files follow

	begun    bool
	revision int             // Helm's, or 0 while the release is not installed
	adopting bool            // Helm has installed the release on our side too
	last     fields          // our objects after the last step
	used     map[string]bool // the renewed values of earlier steps
}

// An expectation says whether a change must cause an upgrade.
type expectation int

const (
	noUpgrade expectation = iota
	// Either is right where an input has changed, and only a new render as an upgrade would give other objects.
	either
	anUpgrade
)

func (c *comparison) has(traits ...string) bool {
	return slices.ContainsFunc(traits, func(trait string) bool { return c.traits[trait] })
}

func (c *comparison) play(word string) {
	verb, number := split(word)
	if templateOf(word) != "" {
		verb, c.traits[word] = "version", !c.traits[word]
	}
	if c.begun = c.begun || verb != "version"; !c.begun {
		return
	}
	c.note("%s", word)
	c.counts[verb]++
	c.writeFiles()
	for _, s := range []*side{c.ours, c.helms} {
		s.request(c.t, http.MethodPatch, pathIn("default", "configmaps/"+c.name), fmt.Sprintf(
			`{"data": {"read": "v%d", "unread": "v%d"}}`, c.counts["foreign"], c.counts["foreign-unread"]))
	}
	switch {
	case verb == "helm-install" && c.revision == 0:
		c.last = c.ours.outcome(c.trial, c.upgradeWithHelm(c.ours)).objects
		c.helms.outcome(c.trial, c.upgradeWithHelm(c.helms))
		c.revision, c.adopting = 1, true
		c.checkRenewed(c.last)
	case verb == "remove" && c.revision > 0 && !c.adopting:
		c.remove()
	case verb == "drift" && c.revision > 0 && !c.adopting:
		c.ours.request(c.t, http.MethodDelete, pathIn(c.name, "configmaps/settings"), "")
		// Hooks may run when an object is created again.
		c.checkUnchanged(c.ours.outcome(c.trial, c.update(0)).objects)
		c.checkConverged()
	default:
		c.change(verb, number)
	}
}

func (c *comparison) writeFiles() {
	templates := map[string]string{
		"settings.yaml": fmt.Sprintf("{{/* Comment %d */}}", c.counts["comment"]) +
			configMap("settings", `tag: "{{ .Values.tag }}", version: "{{ .Chart.Version }}"`),
	}
	for trait, on := range c.traits {
		if on {
			templates[trait+".yaml"] = templateOf(trait)
		}
	}
	c.writeChart(c.counts["version"], templates)
	c.write("values.yaml", fmt.Sprintf("# Edition %d\ntag: v%d\nnote: v%d\nunused: v%d\n",
		c.counts["reformat"], c.counts["tag"]+c.counts["killed"], c.counts["note"], c.counts["unused"]))
	c.writeSpec(fmt.Sprintf("{name: entry%d, releaseName: app, namespace: %s, createNamespace: true, "+
		"chart: {path: app}, valuesFiles: [values.yaml]}", c.counts["rename"], c.name))
}

func (c *comparison) expect(verb string) expectation {
	hasUpgradeHook := false
	for trait, on := range c.traits {
		events, _ := split(trait)
		hasUpgradeHook = hasUpgradeHook ||
			on && slices.Contains(hookWords, events) && strings.Contains(events, "upgrade")
	}
	inputChanged := slices.Contains([]string{"note", "unused", "comment"}, verb) ||
		verb == "foreign-unread" && c.has("lookup-foreign")
	switch {
	case c.revision == 0, verb == "tag", verb == "killed", verb == "version", verb == "note" && hasUpgradeHook,
		verb == "foreign" && c.has("lookup-foreign"):
		return anUpgrade
	// Helm's record does not say what lookup found, or which call gave a Job its name.
	case c.adopting && c.has("lookup-own", "random-job", "clock-job"),
		inputChanged && c.has("lookup-own"),
		inputChanged && c.revision == 1 && c.has("facts", "install-only", "upgrade-only"):
		return either
	}
	return noUpgrade
}

func (c *comparison) upgradeWithHelm(s *side) *run {
	return s.runHelm(c.trial, "upgrade", "--install", "app", "./app", "--namespace", c.name, "--create-namespace",
		"--values", "values.yaml")
}

func (c *comparison) update(killAt int, flags ...string) *run {
	args := append([]string{"update", "--yes", "--allow-mass-deletion"}, flags...)
	if c.adopting {
		args = append(args, "--adopt")
	}
	r := c.ours.run(c.trial, killAt, c.ours.clusterctl, args...)
	if r.status > 0 {
		c.fail("The run failed, though Helm takes this chart.", "%s", r.output())
	}
	return r
}

func (c *comparison) change(verb string, killAt int) {
	expected := c.expect(verb)
	runs := []*run{c.update(killAt)}
	killed := runs[0].status != 0
	if killed {
		runs = append(runs, c.update(0))
	} else if !c.adopting { // Adoption also writes to objects that it only marks.
		checkHookOrder(c.trial, runs[0])
	}
	c.adopting = false
	ours := c.ours.outcome(c.trial, runs...)
	if expected == noUpgrade || expected == either && len(ours.order) == 0 && maps.Equal(ours.objects, c.last) {
		if len(ours.order) > 0 {
			c.fail("Hooks ran, though there was nothing to upgrade.", "%s\n%s", ours.order, runs[0].output())
		}
		c.checkUnchanged(ours.objects)
	} else {
		helms := c.helms.outcome(c.trial, c.upgradeWithHelm(c.helms))
		c.revision++
		if killed { // A hook runs at least once.
			for _, o := range []*outcome{&ours, &helms} {
				o.order, o.left = slices.Compact(slices.Sorted(slices.Values(o.order))), nil
			}
		}
		c.compare(ours, helms)
		c.checkKept(ours.objects)
		c.checkRenewed(ours.all())
		c.last = ours.objects
	}
	c.checkConverged()
}

func (c *comparison) remove() {
	c.writeSpec()
	ours := c.ours.outcome(c.trial, c.update(0, "--allow-destructive"))
	helms := c.helms.outcome(c.trial, c.helms.runHelm(c.trial, "uninstall", "app", "--namespace", c.name))
	// Unlike Helm, clusterctl prunes what hooks leave, and the namespace that it created.
	ours.left, helms.left = nil, nil
	for _, o := range []outcome{ours, helms} {
		maps.DeleteFunc(o.objects, func(key, _ string) bool { return strings.HasPrefix(key, "Namespace/") })
	}
	c.revision, c.last = 0, nil
	c.compare(ours, helms)
	c.checkConverged()
}

func (c *comparison) compare(ours, helms outcome) {
	got, want := numbered(ours.all()), numbered(helms.all())
	// Helm deletes an object that is rendered only while lookup does not find it, and makes it again the next time.
	if c.has("once") && c.revision > 0 {
		const once = "ConfigMap/once "
		if got[once+"/data/a"] != "b" {
			c.fail("An object that is rendered only while it is missing has left the addon.", once)
		}
		for _, f := range []fields{got, want} {
			maps.DeleteFunc(f, func(key, _ string) bool { return strings.HasPrefix(key, once) })
		}
	}
	if diff := differences(got, want, "ours", "Helm's"); diff != "" {
		c.fail("The outcome is not Helm's.", "%s", diff)
	}
}

// numbered replaces the generated values by numbers, so that only which of them are equal still shows.
func numbered(f fields) fields {
	result, numbers := fields{}, map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(f)) {
		result[key] = generated.ReplaceAllStringFunc(f[key], func(value string) string {
			if numbers[value] == "" {
				kind, random, _ := strings.Cut(value, "-")
				numbers[value] = fmt.Sprintf("(%s value %d, %d long)", kind, len(numbers)+1, len(random))
			}
			return numbers[value]
		})
	}
	return result
}

func (c *comparison) checkKept(now fields) {
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if before := c.last[key]; strings.HasPrefix(before, "kept-") && now[key] != before {
			c.fail("An upgrade changed a value that is to be kept.", "%s: %q, then %q", key, before, now[key])
		}
	}
}

func (c *comparison) checkRenewed(now fields) {
	earlier := maps.Clone(c.used)
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if value := generated.FindString(now[key]); strings.HasPrefix(value, "renewed-") {
			if c.used[value] = true; earlier[value] {
				c.fail("An upgrade kept a value that is to be renewed.", "%s: %q", key, value)
			}
		}
	}
}

func (c *comparison) checkUnchanged(now fields) {
	if diff := differences(c.last, now, "before", "after"); diff != "" {
		c.fail("Objects changed, though there was nothing to upgrade.", "%s", diff)
	}
}

func (c *comparison) checkConverged() { checkConverged(c.trial, c.ours.cluster) }

func checkConverged(tr *trial, c *cluster) {
	if r := c.run(tr, 0, c.clusterctl, "update", "--detailed-exitcode"); r.status != 0 {
		tr.fail("The second plan is not empty.", "%s", r.output())
	}
	tr.journal = tr.journal[:len(tr.journal)-1] // It follows every step, and would only make the journal long.
}
