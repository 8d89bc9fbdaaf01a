package tests

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

type worldKey struct{}

// world is one script's sandbox, and the requests to it that the script has not yet counted.
type world struct {
	tb      testing.TB
	sandbox *sandbox.Sandbox

	auditLog   string
	auditLines int
	dnsSeen    []request
}

type request struct {
	line   string
	writes bool
}

func worldOf(ts *testscript.TestScript) *world { return ts.Value(worldKey{}).(*world) }

// auditPolicy logs a request before it is served, so the log is whole by the time its sender has ended.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: None, users: ["system:apiserver", "system:sandbox-controllers"]}
  - {level: Metadata}
`

func startWorld(ts *testscript.TestScript, args []string) {
	w := worldOf(ts)
	options := sandbox.Options{NoDNS: true, NoKubernetes: true}
	for _, arg := range args {
		switch name, names, _ := strings.Cut(arg, "="); name {
		case "dns":
			options.NoDNS, options.Zones = false, strings.Split(cmp.Or(names, "example.com"), ",")
		case "kubernetes":
			options.NoKubernetes, options.Clusters = false, strings.Split(cmp.Or(names, "sandbox"), ",")
		case "-no-controllers":
			options.NoControllers = true
		default:
			ts.Fatalf("usage: world [dns[=ZONE,...]] [kubernetes[=CONTEXT,...]] [-no-controllers]")
		}
	}
	if !options.NoKubernetes {
		need(ts, []string{"kubectl"})
		dir := w.tb.TempDir()
		policy := filepath.Join(dir, "policy.yaml")
		ts.Check(os.WriteFile(policy, []byte(auditPolicy), 0o600))
		w.auditLog, w.auditLines = filepath.Join(dir, "audit.log"), 0
		options.APIServerArgs = []string{"--audit-policy-file=" + policy, "--audit-log-path=" + w.auditLog}
	}
	w.sandbox = sandboxtest.Start(w.tb, options)
	for _, variable := range w.sandbox.Env() {
		name, value, _ := strings.Cut(variable, "=")
		if slices.ContainsFunc([]string{"SCW_", "SANDBOX_", "KUBEC"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			ts.Setenv(name, value)
		}
	}
}

func apiServer(ts *testscript.TestScript, args []string) {
	w := worldOf(ts)
	switch {
	case w.auditLog == "":
		ts.Fatalf("this needs `world kubernetes` first")
	case slices.Equal(args, []string{"stop"}):
		w.sandbox.StopAPIServer()
	case slices.Equal(args, []string{"start"}):
		ts.Check(w.sandbox.StartAPIServer(w.tb.Context()))
	default:
		ts.Fatalf("usage: apiserver stop|start")
	}
}

func writes(ts *testscript.TestScript, args []string) {
	count(ts, args, func(r request) bool { return r.writes })
}

func requests(ts *testscript.TestScript, args []string) {
	count(ts, args, func(request) bool { return true })
}

// count prints the requests that reached a target since it was last counted, and checks their number.
func count(ts *testscript.TestScript, args []string, counts func(request) bool) {
	const usage = "usage: writes|requests dns|kubernetes [N|<=N|>=N]"
	var seen []request
	switch {
	case len(args) == 0 || len(args) > 2:
		ts.Fatalf(usage)
	case args[0] == "dns":
		seen = takeDNSRequests(ts)
	case args[0] == "kubernetes":
		seen = takeKubernetesRequests(ts)
	default:
		ts.Fatalf(usage)
	}
	var lines strings.Builder
	got := 0
	for _, request := range seen {
		if counts(request) {
			fmt.Fprintln(&lines, request.line)
			got++
		}
	}
	fmt.Fprint(ts.Stdout(), lines.String())
	if len(args) == 1 {
		return
	}
	want, err := strconv.Atoi(strings.TrimLeft(args[1], "<>="))
	ts.Check(err)
	if got < want && !strings.HasPrefix(args[1], "<=") || got > want && !strings.HasPrefix(args[1], ">=") {
		ts.Fatalf("counted %d, want %s", got, args[1])
	}
}

func takeDNSRequests(ts *testscript.TestScript) []request {
	w := worldOf(ts)
	seen := w.dnsSeen
	w.dnsSeen = nil
	for _, r := range simulator(ts).TakeRequests() {
		seen = append(seen, request{line: strings.TrimSpace(r.Method + " " + r.URL + " " + r.Body), writes: r.Method != http.MethodGet})
	}
	return seen
}

// takeKubernetesRequests leaves out those of kubectl and of the sandbox itself: they are the script's own doing.
func takeKubernetesRequests(ts *testscript.TestScript) []request {
	w := worldOf(ts)
	if w.auditLog == "" {
		ts.Fatalf("this needs `world kubernetes` first")
	}
	lines := slices.Collect(strings.Lines(ts.ReadFile(w.auditLog)))
	var seen []request
	for _, line := range lines[w.auditLines:] {
		var event struct{ Verb, RequestURI, UserAgent string }
		ts.Check(json.Unmarshal([]byte(line), &event))
		if strings.HasPrefix(event.UserAgent, "kubectl") || event.UserAgent == "sandbox-readiness" {
			continue
		}
		reads := slices.Contains([]string{"get", "list", "watch"}, event.Verb) || strings.Contains(event.RequestURI, "dryRun=All")
		seen = append(seen, request{line: event.Verb + " " + event.RequestURI, writes: !reads})
	}
	w.auditLines = len(lines)
	return seen
}
