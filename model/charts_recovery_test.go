package model_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/decrypt"
	"github.com/clusterctl/clusterctl/upup/nested"
)

func secrets(pairs ...string) (text string) {
	for pair := range slices.Chunk(pairs, 2) {
		text += template("Secret", pair[0], pair[1])
	}
	return text
}

func chartOf(text string) files { return files{"templates/a.yaml": text} }

// edited returns the cluster once someone has given a Secret another value.
func (a applied) edited(name, value string) applied {
	a = slices.Clone(a)
	for i, m := range a {
		if m.Object.GetName() == name {
			a[i] = new(*m)
			a[i].Object = m.Object.DeepCopy()
			nested.Map(a[i].Object.Object, "data")["v"] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	return a
}

const issued = `{{ $ca := genCAWithKey "ca" 365 (genPrivateKey "ecdsa") }}` +
	`{{ $cert := genSignedCertWithKey "%s" nil (list "web") %d $ca (genPrivateKey "ecdsa") }}`

func certificates(host string, days int) string {
	return fmt.Sprintf(issued, host, days) + secrets("ca", "$ca.Cert", "cert", "$cert.Cert", "key", "$cert.Key",
		"password", "randAlphaNum 16")
}

func TestValuesAreRecoveredFromLiveObjects(t *testing.T) {
	for _, value := range []string{
		"randAlphaNum 16", "randAlphaNum 4", "randAlphaNum 16 | lower", "randAlphaNum 32 | b64enc", "randInt 1000 9999",
		"randAlphaNum 32 | trunc 10", "print (randAlpha 1) (randAlphaNum 9)", "shuffle (randAlpha 12)", "uuidv4",
		`printf "user:%s" (randAlpha 12) | b64enc`, `htpasswd "admin" (randAlpha 9)`, "randAlpha 9 | sha256sum",
		`now | date "2006-01-02T15:04:05.000"`, `genPrivateKey "ed25519"`, `(split ":" (htpasswd "" "secret"))._1`,
	} {
		t.Run(value, func(t *testing.T) {
			content := chartOf(secrets("a", value, "b", value))
			first := applied{}.update(t, content)
			recovered := first.lost().update(t, content)
			first.same(t, recovered)
			recovered.same(t, recovered.update(t, content))

			content["templates/b.yaml"] = template("ConfigMap", "new", "1")
			upgraded := recovered.update(t, content)
			if upgraded.value("a") != first.value("a") || upgraded.value("b") != first.value("b") ||
				len(upgraded.objections()) > 0 {
				t.Errorf("the upgrade has other values, or objects to %q", upgraded.objections())
			}
		})
	}
}

func TestARecoveredValueReachesEveryField(t *testing.T) {
	chart := func(host, more string) files {
		return chartOf(`{{ $p := randAlphaNum 12 }}` + secrets("url", `print "db://app:" $p "@`+host+`/app"`) + more)
	}
	first := applied{}.update(t, chart("old", ""))
	password := first.value("url")[9:21]
	next := first.lost().update(t, chart("new", secrets("plain", "$p")))
	if next.value("url") != "db://app:"+password+"@new/app" || next.value("plain") != password {
		t.Errorf("%s has become %q and %q", password, next.value("url"), next.value("plain"))
	}
	edited := next.edited("plain", "by hand").update(t, chart("new", secrets("plain", "$p")))
	if edited.value("url") != "db://app:by hand@new/app" || edited.value("plain") != "by hand" {
		t.Errorf("after an edit they are %q and %q", edited.value("url"), edited.value("plain"))
	}
}

func TestAHashFollowsItsPassword(t *testing.T) {
	content := chartOf(`{{ $p := randAlphaNum 12 }}` + secrets("plain", "$p", "hash", `htpasswd "admin" $p`))
	first := applied{}.update(t, content)
	for name, next := range map[string]applied{
		"edited":      first.edited("plain", "by-hand").update(t, content),
		"regenerated": first.update(t, content, "Secret/default/plain:v"),
	} {
		if next.value("plain") == first.value("plain") || next.value("hash") == first.value("hash") ||
			len(next.objections()) > 0 {
			t.Errorf("%s: a value has stayed, or the plan objects to %q", name, next.objections())
		}
		next.same(t, next.lost().update(t, content))
	}
}

func TestACAWithoutItsKeySignsNothingNew(t *testing.T) {
	first := applied{}.update(t, chartOf(certificates("web", 365)))
	adopted := first.lost().update(t, chartOf(certificates("web", 365)))
	first.same(t, adopted)
	if longer := adopted.update(t, chartOf(certificates("web", 999))); longer.value("cert") != first.value("cert") ||
		len(longer.objections()) > 0 {
		t.Errorf("another lifetime has changed the certificate, or is refused for %q", longer.objections())
	}
	moved := chartOf(certificates("other", 365))
	hints := adopted.update(t, moved).objections()
	if len(hints) != 1 {
		t.Fatalf("the hints are %q", hints)
	}
	renewed := adopted.update(t, moved, hints...)
	for name, changes := range map[string]bool{"ca": true, "cert": true, "password": false} {
		if (renewed.value(name) != first.value(name)) != changes || len(renewed.objections()) > 0 {
			t.Errorf("%s should change: %t; objections: %q", name, changes, renewed.objections())
		}
	}
}

func TestRegeneratingALookedUpValueLeavesTheOthers(t *testing.T) {
	const kept = `dig "data" "v" "" (lookup "v1" "Secret" "default" "%s") | b64dec | default (randAlphaNum 16)`
	content := chartOf(secrets("a", fmt.Sprintf(kept, "a"), "b", fmt.Sprintf(kept, "b")))
	first := applied{}.update(t, content)
	content["templates/b.yaml"] = template("ConfigMap", "new", "1")
	second := first.update(t, content)
	third := second.update(t, content, "Secret/default/a")
	if second.value("a") != first.value("a") || third.value("a") == first.value("a") || len(third.value("a")) != 16 ||
		third.value("b") != first.value("b") {
		t.Errorf("a is %q, %q and %q", first.value("a"), second.value("a"), third.value("a"))
	}
	third.same(t, third.update(t, content))
}

func TestAValueNeverMovesToAnotherField(t *testing.T) {
	users := func(names ...string) files {
		return chartOf(`{{ range list "` + strings.Join(names, `" "`) + `" }}` + template("Secret", "{{ . }}",
			"randAlphaNum 16 | lower") + "{{ end }}")
	}
	first := applied{}.update(t, users("ann", "bob"))
	second := first.update(t, users("bob"))
	third := second.update(t, users("cid", "bob", "ann"))
	if second.value("bob") != first.value("bob") || third.value("bob") != first.value("bob") ||
		third.value("ann") != first.value("ann") || third.value("cid") == first.value("ann") ||
		len(third.objections()) > 0 {
		t.Errorf("a password has moved, or the plan objects to %q", third.objections())
	}
	if hints := first.update(t, users("ann", "rob")).objections(); !slices.Equal(hints, []string{
		"Secret/default/rob:v",
	}) {
		t.Errorf("for what may be a renamed Secret, the hints are %q", hints)
	}
}

func TestOnlyWhatRestartsPodsIsRenewed(t *testing.T) {
	chart := func(setting string) files {
		return files{"templates/_a.tpl": `{{ define "password" }}{{ randAlphaNum 16 }}{{ end }}`,
			"templates/a.yaml": secrets("a", `include "password" .`) +
				template("ConfigMap", "setting", setting) + `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata:
      annotations:
        roll: {{ randAlphaNum 16 | quote }}
        time: {{ now | date "15:04:05.000000000" | quote }}
        checksum: {{ include "password" . | sha256sum | quote }}
`}
	}
	annotations := func(a applied) map[string]any {
		return nested.Map(a[len(a)-1].Object.Object, "spec", "template", "metadata", "annotations")
	}
	first := applied{}.update(t, chart("1"))
	first.same(t, first.update(t, chart("1 ")))
	first.same(t, first.lost().update(t, chart("1")))
	second := first.update(t, chart("2"))
	for key, renewed := range map[string]bool{"roll": true, "time": true, "checksum": false} {
		if before := annotations(first)[key]; before == nil || (annotations(second)[key] != before) != renewed {
			t.Errorf("%s was %v, and is %v", key, before, annotations(second)[key])
		}
	}
}

func TestPasswordsInOneKeyStayWithTheirUsers(t *testing.T) {
	users := func(names string) files {
		return chartOf(`{{ $all := "" }}{{ range splitList " " "` + names + `" }}` +
			`{{ $all = print $all . "=" (randAlphaNum 16) "\n" }}{{ end }}` + secrets("all", "$all"))
	}
	first := applied{}.update(t, users("ann bob cy"))
	cluster := first
	for _, names := range []string{"bob cy", "cy bob", "dan cy eve bob", "eve ann", "ann"} {
		cluster = cluster.update(t, users(names))
		for line := range strings.Lines(first.value("all")) {
			name, password, _ := strings.Cut(line, "=")
			if strings.Contains(names, name) != strings.Contains(cluster.value("all"), line) ||
				!strings.Contains(names, name) && strings.Contains(cluster.value("all"), password) {
				t.Errorf("%s: the password of %s is not where it was", names, name)
			}
		}
		if hints := cluster.objections(); len(hints) > 0 {
			t.Errorf("%s: the plan objects to %q", names, hints)
		}
	}
}

func TestNumberedNamesAreNotVersions(t *testing.T) {
	first := applied{}.update(t,
		chartOf(secrets("db-team1", "randAlphaNum 16", "db-{{ .Release.Revision }}", "randAlpha 9")))
	second := first.update(t, chartOf(secrets("db-{{ .Release.Revision }}", "randAlpha 9")))
	third := second.update(t,
		chartOf(secrets("db-team3", "randAlphaNum 16", "db-{{ .Release.Revision }}", "randAlpha 9")))
	if third.value("db-team3") == first.value("db-team1") || third.value("db-3") != first.value("db-1") ||
		len(third.objections()) > 0 {
		t.Errorf("a password is in the wrong Secret, or the plan objects to %q", third.objections())
	}
}

func TestALiveValueDoesNotLeaveUnnoticed(t *testing.T) {
	first := applied{}.update(t, chartOf(secrets("db", "randAlphaNum 16")))
	for name, test := range map[string]struct {
		content files
		hint    string
	}{
		"the Secret and its file are renamed": {files{"templates/b.yaml": secrets("auth", "randAlphaNum 16")},
			"Secret/default/auth:v"},
		"the chart has a default now": {chartOf(secrets("db", `"changeme"`)), "Secret/default/db:v"},
	} {
		if hints := first.update(t, test.content).objections(); !slices.Equal(hints, []string{test.hint}) {
			t.Errorf("%s: the hints are %q", name, hints)
		} else if hints = first.update(t, test.content, test.hint).objections(); len(hints) > 0 {
			t.Errorf("%s: after the hint they are %q", name, hints)
		}
	}
}

func TestTheTextAroundAPinnedValueCanChange(t *testing.T) {
	for _, value := range []string{"randAlphaNum 32 | sha256sum", `now | date "2006-01-02 15:04:05.000000"`} {
		config := func(size string) files {
			return chartOf(secrets("conf", `print "key = " (`+value+`) "\nsize = `+size+`"`))
		}
		first := applied{}.update(t, config("1"))
		next := first.lost().update(t, config("1")).update(t, config("2"))
		if want := strings.Replace(first.value("conf"), "size = 1", "size = 2", 1); next.value("conf") != want ||
			len(next.objections()) > 0 {
			t.Errorf("%s: got %q, want %q; objections: %q", value, next.value("conf"), want, next.objections())
		}
		next.same(t, next.update(t, config("2")))
	}
}

func TestTheRecordHoldsNoEncryptedValue(t *testing.T) {
	encrypt := newKey(t)
	content := shop("", files{
		"../v.yaml": encrypt("v.yaml", "password: hunter2-in-git"),
		"templates/a.yaml": secrets(
			"db", `dig "data" "v" "" (lookup "v1" "Secret" "default" "db") | b64dec | default .Values.password`,
			"mixed", `print .Values.password ":" (randAlpha 12)`,
			"pinned", `print .Values.password ":" (randAlpha 12 | sha256sum)`,
		) + template("ConfigMap", "size", ".Values.size"),
	})
	tree := fstest.MapFS{}
	for name, text := range content {
		tree["repo/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	from := sources.Sources{Files: tree, Dir: "repo", Decrypt: new(decrypt.Program).Decrypt}
	var cluster applied
	for i, size := range []string{"1", "2", "2", "2", "3", "3"} {
		seen := cluster
		if i == 2 {
			seen = cluster.lost()
		}
		next := seen.build(t,
			specWithEntry(t, "chart: {path: shop}, valuesFiles: [v.yaml], values: {size: "+size+"}"), from)
		kept := next[0].Release.Record
		stored, _ := json.Marshal([]any{kept.Generated, kept.Pins})
		if next.value("db") != "hunter2-in-git" || strings.Contains(string(stored), "aHVudGVyMi1pbi1na") {
			t.Errorf("run %d: the password is %q, and the record %s", i, next.value("db"), stored)
		}
		if i > 0 && (next.value("pinned") != cluster.value("pinned") || next.value("mixed") != cluster.value("mixed") ||
			len(next.objections()) > 0) {
			t.Errorf("run %d has other values, or objects to %q", i, next.objections())
		}
		cluster = next
	}
}
