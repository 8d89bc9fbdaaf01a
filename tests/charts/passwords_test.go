package charts

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var sequenceCount = flag.Int("sequences", 10, "how many random sequences of operations to try on passwords")

// TestPasswords applies random operations to a chart with generated passwords. After each, no password has changed
// unless --regenerate named it, and after each successful update all its copies agree. A refusal would be a cheap way
// to meet that, so an update may be refused only for a known reason, and its hints must then lead on.
func TestPasswords(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	(&property{generate: generateOperations, play: func(tr *trial, words []string) {
		c.forget(tr.t)
		c.request(tr.t, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+tr.name+"}")
		o := &operator{
			model: &model{tr, map[string]*password{}, map[string]string{}}, cluster: c,
			has: map[string]bool{}, users: slices.Clone(allUsers[:3]),
		}
		for _, word := range words {
			o.play(word)
		}
		o.finish()
	}}).check(t, *sequenceCount)
}

// An operator does what the words of a case say.
type operator struct {
	*model
	cluster *cluster

	has                         map[string]bool
	users                       []string
	version, tag, host, renames int
	begun, removed, adopting    bool
	// recovered says that values have had to be read back from the cluster.
	recovered bool

	killAt  int
	last    *run
	backups [][]record
}

type record struct {
	resource string
	object   *unstructured.Unstructured
}

func (o *operator) play(word string) {
	verb, number := split(word)
	isTrait := slices.Contains(changingTraits, verb) || slices.Contains(lastingTraits, verb)
	if isTrait {
		o.has[verb] = !o.has[verb]
		o.version++
	}
	if isTrait && !o.begun {
		return
	}
	if !o.begun && o.has["claim"] {
		o.cluster.request(o.t, http.MethodPost, pathIn(o.name, "persistentvolumeclaims"),
			"metadata: {name: data}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	}
	o.begun = true
	o.note("%s", word)
	switch verb {
	case "kill":
		o.killAt = number
	case "retry":
		if o.last != nil && o.last.status != 0 {
			o.run(o.last.args...) // This allows no further change of a password.
		}
	case "follow":
		o.follow(number)
	case "lose-record":
		o.replaceRecords(nil)
	case "restore-record":
		if len(o.backups) > 0 {
			o.replaceRecords(o.backups[number%len(o.backups)])
		}
	case "rollback":
		o.run("rollback", "--yes", "--allow-mass-deletion")
	case "remove":
		o.removed = true
		o.update([][]string{nil, {"--allow-destructive"}}[number%2]...)
	case "delete":
		o.writeFiles()
		args := append([]string{"delete", "--yes"}, [][]string{nil, {"--allow-destructive"}}[number%2]...)
		if number/2 == 1 && !o.removed {
			args = append(args, "--addon="+o.entry())
		}
		o.run(args...)
	default:
		o.removed = false
		o.change(verb, number)
	}
}

// change makes a change that ends in an update.
func (o *operator) change(verb string, number int) {
	_, places := passwordChart(o.has, o.users)
	name, key, _ := strings.Cut(places[number%len(places)].password, ":")
	var flags []string
	switch verb {
	case "upgrade":
		o.tag++
	case "force":
		flags = []string{"--force-conflicts"}
	case "rename":
		o.renames++
	case "host":
		o.host++
	case "user":
		user := allUsers[number%len(allUsers)]
		if i := slices.Index(o.users, user); i >= 0 {
			o.users = slices.Delete(o.users, i, i+1)
		} else {
			o.users = slices.Insert(o.users, 0, user)
		}
	case "adopt":
		o.installWithHelm()
		o.tag += number
	case "delete-secret":
		o.cluster.request(o.t, http.MethodDelete, pathIn(o.name, "secrets/"+name), "")
		o.observe(o.live(), false)
	case "rotate":
		o.rotate()
	case "regenerate":
		target := "Secret/" + o.name + "/" + name
		if number < 12 {
			target += ":" + key
		}
		if o.live()[keyOf(name+":"+key).field] != "" {
			flags = []string{"--regenerate=" + target}
		}
	case "regenerate-all":
		flags = []string{"--regenerate=" + o.entry()}
	}
	o.update(flags...)
}

func (o *operator) entry() string { return fmt.Sprint("entry", o.renames) }

func (o *operator) writeFiles() {
	templates, _ := passwordChart(o.has, o.users)
	o.writeChart(o.version, templates)
	o.write("values.yaml", fmt.Sprintf("tag: v%d\nhost: host%d.example.com\nusers: [%s]\n", o.tag, o.host,
		strings.Join(o.users, ", ")))
	o.write("other.yaml", configMap("other", "a: b"))
	entries := []string{"{name: other, namespace: " + o.name + ", path: other.yaml}"}
	if !o.removed {
		entries = append(entries, fmt.Sprintf(
			"{name: %s, releaseName: app, namespace: %s, chart: {path: app}, valuesFiles: [values.yaml]}",
			o.entry(), o.name))
	}
	o.writeSpec(entries...)
}

func (o *operator) live() fields {
	live := fields{}
	for kind, path := range map[string]string{
		"Secret": pathIn(o.name, "secrets"), "Deployment": "/apis/apps/v1/namespaces/" + o.name + "/deployments",
	} {
		for _, object := range o.cluster.list(o.t, path) {
			object.SetKind(kind)
			live.add(addressOf(object), object)
		}
	}
	return live
}

// installWithHelm does nothing if any of the release exists. Otherwise Helm's values replace all that were known.
func (o *operator) installWithHelm() {
	if len(o.live()) > 0 {
		return
	}
	o.writeFiles()
	o.cluster.runHelm(o.trial, "install", "app", "./app", "--namespace", o.name, "--values", "values.yaml")
	o.adopting, o.recovered = true, true
	clear(o.passwords)
	o.observe(o.live(), false)
}

// rotate changes the main password by hand, in its own Secret. That value is then the authority.
func (o *operator) rotate() {
	if o.live()[keyOf(mainPassword).field] == "" {
		return
	}
	o.cluster.request(o.t, http.MethodPatch, pathIn(o.name, "secrets/auth"),
		fmt.Sprintf(`{"stringData": {"password": "rotated%017d"}}`, len(o.journal)))
	o.passwords[mainPassword].mayChange++
	o.passwords[mainPassword].recorded, o.recovered = false, true
	o.observe(o.live(), false)
}

func (o *operator) records() (records []record) {
	for _, resource := range []string{"secrets", "configmaps"} {
		for _, object := range o.cluster.list(o.t,
			pathIn("kube-system", resource)+"?labelSelector=clusterctl.dev/record") {
			records = append(records, record{resource, object})
		}
	}
	return records
}

func (o *operator) replaceRecords(backup []record) {
	for _, r := range o.records() {
		o.cluster.request(o.t, http.MethodDelete, pathIn("kube-system", r.resource+"/"+r.object.GetName()), "")
	}
	for _, r := range backup {
		r.object.SetResourceVersion("")
		body, err := json.Marshal(r.object.Object)
		must(o.t, err)
		o.cluster.request(o.t, http.MethodPost, pathIn("kube-system", r.resource), string(body))
	}
	o.last, o.recovered = nil, true
	o.distrustRecord()
	o.observe(o.live(), false)
}

func (o *operator) update(flags ...string) {
	o.writeFiles()
	args := []string{"update", "--yes", "--allow-mass-deletion"}
	if o.adopting {
		args = append(args, "--adopt")
	}
	o.runWith(args, flags)
}

// runWith adds flags to a command. Those of them that are --regenerate allow a change, and must bring it about.
func (o *operator) runWith(args, flags []string) {
	before, wanted := o.live(), []string{}
	for _, flag := range flags {
		if target, ok := strings.CutPrefix(flag, "--regenerate="); ok {
			for _, name := range named(target) {
				// The same flag only finishes a change that is under way. An addon's name may renew just a part.
				if p := o.passwords[name]; p != nil && p.mayChange == 0 && len(p.values) == 1 &&
					strings.Contains(target, "/") {
					wanted = append(wanted, keyOf(name).field)
				}
			}
			o.allowChange(target)
		}
	}
	if o.run(slices.Concat(args, flags)...); o.last.status != 0 || args[0] != "update" {
		return
	}
	after := o.live()
	for _, field := range wanted {
		if before[field] != "" && after[field] == before[field] {
			o.fail("A password that --regenerate named has not changed.", "%s\n%s", field, o.last.output())
		}
	}
}

func (o *operator) run(args ...string) {
	r := o.cluster.run(o.trial, o.killAt, o.cluster.clusterctl, args...)
	o.killAt, o.last = 0, r
	live, updated := o.live(), args[0] == "update" && r.status == 0 && !o.removed
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--allow-destructive") }) &&
		!o.has["claim"] && (o.removed || args[0] != "update") {
		o.distrustRecord()
	}
	o.observe(live, updated)
	o.checkHidden(r)
	if updated && strings.Contains(r.output(), "expires") && len(hintsOf(r)) == 0 {
		o.fail("A warning about a certificate does not say which flag renews it.", "%s", r.output())
	}
	if records := o.records(); len(records) > 0 {
		o.backups = append(o.backups, records)
	}
	if r.status > 0 && args[0] != "rollback" && !o.mayRefuse(r) {
		o.fail("A run failed for no good reason.", "%s", r.output())
	}
	if updated {
		o.adopting = false
		o.checkApplied(live)
	}
}

// lacksRequired reports that the chart needs a password for an upgrade, and that the case has destroyed it.
func (o *operator) lacksRequired() bool {
	return o.has["required"] && o.passwords[adminPassword] == nil && o.recovered
}

func (o *operator) mayRefuse(r *run) bool {
	hints := hintsOf(r)
	asksForCertificate := slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(hint, "/tls") })
	// A certificate cannot get another host name, and what went through "lower" cannot be read back.
	return o.host > 0 && asksForCertificate || o.has["lower"] && o.recovered && len(hints) > 0 || o.lacksRequired()
}

func (o *operator) checkApplied(live fields) {
	_, places := passwordChart(o.has, o.users)
	for _, p := range places {
		if live[p.field] == "" {
			o.fail("A successful update left out a part of the chart.", "%s is missing", p.field)
		}
	}
	if image := live["Deployment/db /spec/template/spec/containers/0/image"]; image != fmt.Sprint("app:v", o.tag) {
		o.fail("A successful update left out a part of the chart.", "the image is %q", image)
	}
}

var hintPattern = regexp.MustCompile(`(--regenerate|--lifecycle-overrides)[= ]'?([\w./:=-]*\w)` +
	`|to allow it: '?(--(?:adopt|force-conflicts|allow-destructive)[^\s']*)`)

// hintsOf returns the flags that a run's refusals and warnings suggest.
func hintsOf(r *run) []string {
	hints := map[string]bool{}
	for _, match := range hintPattern.FindAllStringSubmatch(r.output(), -1) {
		if match[3] == "" {
			match[3] = match[1] + "=" + match[2]
		}
		hints[match[3]] = true
	}
	return slices.Sorted(maps.Keys(hints))
}

// follow repeats the last command with the flags that it suggested. A rollback can offer two ways on, to restore the
// old values or to leave the Secrets alone, and the choice picks one.
func (o *operator) follow(choice int) {
	if o.last == nil || o.last.status < 0 {
		return
	}
	args, hints := o.last.args, hintsOf(o.last)
	if o.last.status == 0 { // A warning is about the next update, and not about the command that is done.
		args = []string{"update", "--yes", "--allow-mass-deletion"}
		hints = slices.DeleteFunc(hints, func(hint string) bool { return !strings.HasPrefix(hint, "--regenerate") })
		if o.last.args[0] != "update" {
			return
		}
	}
	if other := slices.DeleteFunc(slices.Clone(hints), func(hint string) bool {
		return strings.HasPrefix(hint, []string{"--regenerate", "--lifecycle-overrides"}[choice%2])
	}); args[0] == "rollback" && len(other) > 0 {
		hints = other
	}
	for _, hint := range hints {
		if strings.HasPrefix(hint, "--regenerate") && !strings.Contains(hint, "/") {
			o.fail("A hint names a whole addon, and not the value that it is about.", "%s", o.last.output())
		}
	}
	if len(hints) > 0 {
		o.runWith(args, hints)
	}
}

// finish checks that, whatever has happened, an update and its hints bring the whole chart back.
func (o *operator) finish() {
	const rounds = 2
	o.note("(the end)")
	o.removed, o.killAt = false, 0
	o.update()
	for round := 0; o.last.status != 0; round++ {
		if o.lacksRequired() {
			return
		}
		if round == rounds {
			o.fail("The hints lead nowhere.", "%s", o.last.output())
		}
		o.follow(0)
	}
	checkConverged(o.trial, o.cluster)
}
