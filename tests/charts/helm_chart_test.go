package charts

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// generated matches a random value or a time in the generated charts. Each says whether an upgrade must renew it or
// keep it.
var generated = regexp.MustCompile(`(renewed|kept)-[a-zA-Z0-9]+`)

const (
	releaseFacts = `install={{ .Release.IsInstall }} upgrade={{ .Release.IsUpgrade }} revision={{ .Release.Revision }}`
	renewed      = `renewed-{{ randAlphaNum 10 | lower }}`
	kept         = `kept-{{ randAlphaNum 16 }}`
	clock        = `{{ now | date "20060102150405.000000" | replace "." "" }}`
)

func configMap(name, data string) string {
	return fmt.Sprintf("\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %q}\ndata: { %s }\n", name, data)
}

func secret(name, data string) string {
	return fmt.Sprintf("\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: { %s }\n", name, data)
}

func job(name, annotations, args string) string {
	return fmt.Sprintf(`
---
apiVersion: batch/v1
kind: Job
metadata: {name: "%s", annotations: { %s }}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: tools, args: ["%s"]}]}}}
`, name, annotations, args)
}

// guarded returns a Secret that keeps its password by looking itself up.
func guarded(name string) string {
	return fmt.Sprintf(`{{- $old := lookup "v1" "Secret" .Release.Namespace %q }}`, name) +
		secret(name, `password: "{{ if $old }}{{ b64dec $old.data.password }}{{ else }}`+kept+`{{ end }}"`)
}

// traits are the templates that a word adds to the chart, or takes out of it again.
var traits = map[string]string{
	"facts":        configMap("facts", `facts: "`+releaseFacts+`"`),
	"install-only": `{{ if .Release.IsInstall }}` + configMap("install-only", "a: b") + `{{ end }}`,
	"upgrade-only": `{{ if .Release.IsUpgrade }}` + configMap("upgrade-only", "a: b") + `{{ end }}`,
	"upgrade-guard": `{{ if and .Release.IsUpgrade (not (lookup "v1" "ConfigMap" .Release.Namespace "settings")) }}` +
		`{{ fail "there is nothing to upgrade" }}{{ end }}`,
	"revision-job": job("step-{{ .Release.Revision }}", "", "{{ .Values.tag }}"),
	"random-job":   job("random-"+renewed, "", "{{ .Values.tag }}"),
	"clock-job":    job("clock-renewed-{{ (now).UnixNano }}", "", "{{ .Values.tag }}"),
	"roll":         deployment("roll", "", `roll: "`+renewed+`"`, ""),
	"roll-label":   deployment("roll-label", `roll: "`+renewed+`"`, "", ""),
	"roll-clock":   deployment("roll-clock", "", `at: "renewed-`+clock+`"`, ""),
	"kept-clock":   configMap("kept-clock", `at: "kept-`+clock+`"`),
	"password":     secret("password", `one: "`+kept+`", two: "kept-{{ uuidv4 | replace "-" "" }}"`),
	"guarded":      guarded("guarded"),
	"shared": `{{- $value := randAlphaNum 16 }}` + secret("shared", `token: "kept-{{ $value }}"`) +
		deployment("shared", "", `token: "kept-{{ $value }}"`, ""),
	"checksum": `{{- define "summed" }}` + guarded("summed") + secret("unguarded", `token: "`+kept+`"`) + `{{ end }}` +
		`{{ include "summed" . }}` + deployment("summed", "", `sum: "kept-{{ include "summed" . | sha256sum }}"`, ""),
	"lookup-own": `{{- $own := lookup "v1" "ConfigMap" .Release.Namespace "settings" }}` +
		configMap("lookup-own", `previous: "{{ dig "data" "tag" "none" $own }}", `+
			`owner: "{{ dig "metadata" "annotations" "meta.helm.sh/release-name" "none" $own }}"`),
	"lookup-foreign": configMap("lookup-foreign",
		`seen: "{{ (lookup "v1" "ConfigMap" "default" .Release.Namespace).data.read }}"`),
	"once": `{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "once") }}` + configMap("once", "a: b") +
		`{{ end }}`,
}

var hookWords = []string{
	"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-install,pre-upgrade",
	"post-install,post-upgrade", "post-install,pre-upgrade", "pre-upgrade,post-upgrade", "pre-delete", "post-delete",
	"pre-rollback,test",
}

const hookVariants = 3 * 3 * 4 * 2

// hook returns the template for a word such as "pre-upgrade=17". The number picks the weight, the delete policy, the
// kind and name, and whether the chart has a hook for upgrades only under IsUpgrade.
func hook(events string, variant int) string {
	weight, policy, form, conditional := variant%3-1, variant/3%3, variant/9%4, variant/36%2 == 1
	name := fmt.Sprint(strings.ReplaceAll(events, ",", "-"), variant)
	annotations := fmt.Sprintf(`helm.sh/hook: %q, helm.sh/hook-weight: "%d"`, events, weight) + []string{
		"", ", helm.sh/hook-delete-policy: hook-succeeded",
		`, helm.sh/hook-delete-policy: "before-hook-creation,hook-failed"`,
	}[policy]
	args := releaseFacts + " tag={{ .Values.tag }}"
	if !strings.HasSuffix(events, "delete") {
		args += " note={{ .Values.note }}"
	}
	template := job(name+[]string{"", "", "-{{ .Release.Revision }}", "-" + renewed}[form], annotations, args)
	if form == 0 {
		template = fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {%s}}\n"+
			"data: {args: \"%s\"}\n", name, annotations, args)
	}
	if conditional && strings.Contains(events, "upgrade") && !strings.Contains(events, "install") {
		return "{{ if .Release.IsUpgrade }}\n" + template + "{{ end }}"
	}
	return template
}

// templateOf returns "" if the word is not a part of a chart.
func templateOf(word string) string {
	if events, variant := split(word); slices.Contains(hookWords, events) {
		return hook(events, variant)
	}
	return traits[word]
}

// generateChanges returns a chart's traits, then its install, then changes.
func generateChanges(r *rand.Rand) (words []string) {
	trait := func() string {
		if r.IntN(5) < 2 {
			return fmt.Sprint(pick(r, hookWords), "=", r.IntN(hookVariants))
		}
		return pick(r, slices.Sorted(maps.Keys(traits)))
	}
	for range 5 + r.IntN(6) {
		if word := trait(); !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	words = append(words, pick(r, []string{"install", "install", "helm-install"}))
	for range 4 + r.IntN(4) {
		words = append(words, pick(r, []string{
			"tag", "tag", "tag", trait(), trait(), "note", "note", "foreign", "foreign-unread", "unused", "comment",
			"reformat", "rename", "drift", fmt.Sprint("killed=", 1+r.IntN(10)), "remove",
		}))
	}
	return words
}
