package redact_test

import (
	"testing"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
)

func TestKnown(t *testing.T) {
	var known redact.Known
	known.Add(parse(t, `{apiVersion: v1, kind: Secret, data: {token: bWFya2VyLTEK},
  stringData: {config: "host: db\npassword = 'marker-2'", url: "pg://app:marker-3@db/app"}}`))
	if got := known.Text("marker-4"); got != "marker-4" {
		t.Errorf("got %q for a value that is not known yet", got)
	}
	later := parse(t, `{kind: Pod, metadata: {annotations: {clusterctl.dev/sensitive: '["/spec"]'}}}`)
	later.Object["spec"] = map[string]any{"pin": int64(271828), "users": map[string]any{"marker-4": true}}
	known.Add(later)
	for text, want := range map[string]string{
		"token marker-1 expired":       "token (sensitive) expired",
		"got bWFya2VyLTEK":             "got (sensitive)",
		"login with marker-2 failed":   "login with (sensitive) failed",
		"Basic YXBwOm1hcmtlci0z":       "Basic YXBwOm1h(sensitive)",
		"spec.pin: 271828 is too long": "spec.pin: (sensitive) is too long",
		"spec.users[marker-4]":         "spec.users[(sensitive)]",
		"the key config of db":         "the key config of db",
	} {
		if got := known.Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
