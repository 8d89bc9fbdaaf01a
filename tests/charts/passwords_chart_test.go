package charts

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

var (
	// A new version of the chart can gain or lose these.
	changingTraits = []string{"metrics", "url", "env", "moved", "lookup", "certificate", "checksum"}
	// These hold for the whole case.
	lastingTraits = []string{"lower", "required", "hook", "claim"}
	allUsers      = []string{"ann", "bob", "cat", "dan"}
)

// A place is a field that holds a password, in the form of a key of [fields].
type place struct {
	field string
	// password is the key of the Secret that the password belongs to, such as "auth:password".
	password string
	// prefix and suffix are what the field has around it.
	prefix, suffix string
}

func keyOf(password string) place {
	name, key, _ := strings.Cut(password, ":")
	return place{field: "Secret/" + name + " /data/" + key, password: password}
}

const (
	mainPassword   = "auth:password"
	adminPassword  = "admin:password"
	certificateKey = "tls:tls.key"
)

var (
	urlCopy = place{"Secret/client /data/url", mainPassword, "db://app:", "@db/app"}
	envCopy = place{field: "Deployment/db /spec/template/spec/containers/0/env/0/value", password: mainPassword}
)

// allPlaces returns those that any version of the chart has.
func allPlaces() []place {
	all := map[string]bool{}
	for _, trait := range slices.Concat(changingTraits, lastingTraits) {
		all[trait] = true
	}
	_, places := passwordChart(all, allUsers)
	return places
}

// passwordChart returns the templates with these traits, and where they put passwords. Most of the passwords come from
// the same call, so that only their fields tell them apart.
func passwordChart(has map[string]bool, users []string) (templates map[string]string, places []place) {
	call := "randAlphaNum 24"
	if has["lower"] {
		call += " | lower"
	}
	var main, annotations string
	data, container := `password: "{{ $password }}"`, "envFrom: [{secretRef: {name: auth}}]"
	templates, places = map[string]string{}, []place{keyOf(mainPassword)}
	if has["metrics"] {
		main = "{{- $metrics := " + call + " }}\n"
		data += `, metrics: "{{ $metrics }}"`
		places = append(places, keyOf("auth:metrics"))
	}
	main += "{{- $password := " + call + " }}" + secret("auth", data) +
		secret("users", `{{ range .Values.users }}{{ . }}: "{{ `+call+` }}", {{ end }}`)
	for _, user := range users {
		places = append(places, keyOf("users:"+user))
	}
	if has["url"] {
		main += secret("client", `url: "`+urlCopy.prefix+"{{ $password }}"+urlCopy.suffix+`"`)
		places = append(places, urlCopy)
	}
	if has["lookup"] || has["required"] {
		templates["admin.yaml"] = guarded("admin")
		places = append(places, keyOf(adminPassword))
		if has["required"] {
			templates["admin.yaml"] += `{{ if and .Release.IsUpgrade (not $old) }}{{ fail "give the ` +
				`password" }}{{ end }}`
		}
		if has["checksum"] {
			annotations = `sum: "{{ include (print .Template.BasePath "/admin.yaml") . | sha256sum }}"`
		}
	}
	if has["certificate"] {
		// It expires so soon that each plan warns of it.
		templates["tls.yaml"] = `{{- $cert := genSelfSignedCert .Values.host nil (list .Values.host) 10 }}` +
			secret("tls", `tls.crt: {{ quote $cert.Cert }}, tls.key: {{ quote $cert.Key }}`)
		places = append(places, keyOf(certificateKey))
	}
	if has["hook"] {
		templates["hook.yaml"] = "apiVersion: v1\nkind: Secret\n" +
			"metadata: {name: bootstrap, annotations: {helm.sh/hook: pre-install}}\n" +
			`stringData: {token: "{{ ` + call + ` }}"}`
		container = "envFrom: [{secretRef: {name: auth}}, {secretRef: {name: bootstrap}}]"
		places = append(places, keyOf("bootstrap:token"))
	}
	if has["env"] {
		container += `, env: [{name: PASSWORD, value: "{{ $password }}"}]`
		places = append(places, envCopy)
	}
	file := "main.yaml"
	if has["moved"] {
		file = "database.yaml"
	}
	templates[file] = main + deployment("db", "", annotations, container)
	return templates, places
}

// generateOperations returns a chart's traits, then its install, then operations.
func generateOperations(r *rand.Rand) (words []string) {
	for _, trait := range slices.Concat(lastingTraits, changingTraits) {
		if r.IntN(3) == 0 {
			words = append(words, trait)
		}
	}
	numbered := func(verb string, n int) string { return fmt.Sprint(verb, "=", r.IntN(n)) }
	operation := pick(r, []string{"install", "install", "install", "adopt", "adopt=1"})
	for range 9 + r.IntN(5) {
		killed := r.IntN(6) == 0 && !strings.Contains(operation, "-record")
		if killed {
			words = append(words, fmt.Sprint("kill=", 1+r.IntN(8)))
		}
		if words = append(words, operation); killed && r.IntN(2) == 0 {
			words = append(words, "retry")
		}
		if r.IntN(2) == 0 {
			words = append(words, numbered("follow", 2))
		}
		operation = pick(r, []string{
			"upgrade", "force", pick(r, changingTraits), pick(r, changingTraits), pick(r, changingTraits), "rename",
			numbered("user", len(allUsers)), numbered("user", len(allUsers)), "host", numbered("remove", 2),
			numbered("delete", 4), numbered("adopt", 2), "rollback", "rollback", "lose-record", "lose-record",
			numbered("restore-record", 8), numbered("restore-record", 8), numbered("regenerate", 16),
			numbered("regenerate", 16), "regenerate-all", numbered("delete-secret", 8), "rotate",
		})
	}
	return words
}
