package tests

import (
	"bytes"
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

// world is one script's servers, and the requests to them that the script has not yet counted.
type world struct {
	tb   testing.TB
	pool *pool

	kubernetes *server
	auditLines int
	dns        *sandbox.DNS
	dnsSeen    []request
}

// server is the Kubernetes half of a sandbox.
type server struct {
	*sandbox.Sandbox
	auditLog string
	stopped  bool             // at some time
	fresh    map[entry]string // what it held at first, if it is a pool's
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

func startServer(tb testing.TB, options sandbox.Options) *server {
	dir := tb.TempDir()
	policy, log := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		tb.Fatal(err)
	}
	options.NoDNS, options.APIServerArgs = true, []string{"--audit-policy-file=" + policy, "--audit-log-path=" + log}
	return &server{Sandbox: sandboxtest.Start(tb, options), auditLog: log}
}

func startWorld(ts *testscript.TestScript, args []string) {
	var zones, clusters []string
	noControllers := false
	for _, arg := range args {
		switch name, names, _ := strings.Cut(arg, "="); name {
		case "dns":
			zones = strings.Split(cmp.Or(names, "example.com"), ",")
		case "kubernetes":
			clusters = strings.Split(cmp.Or(names, "sandbox"), ",")
		case "-no-controllers":
			noControllers = true
		default:
			ts.Fatalf("usage: world [dns[=ZONE,...]] [kubernetes[=CONTEXT,...]] [-no-controllers]")
		}
	}
	// The kubeconfig and kubectl's cache come from this one, so they are the script's own even if the server is lent.
	w := worldOf(ts)
	own := sandboxtest.Start(w.tb, sandbox.Options{NoKubernetes: true, NoDNS: zones == nil, Zones: zones})
	for _, variable := range own.Env() {
		name, value, _ := strings.Cut(variable, "=")
		if slices.ContainsFunc([]string{"SCW_", "SANDBOX_", "KUBEC"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		}) {
			ts.Setenv(name, value)
		}
	}
	if w.dns = own.DNS; clusters == nil {
		return
	}
	need(ts, []string{"kubectl"})
	if slices.Equal(clusters, []string{"sandbox"}) && !noControllers {
		w.kubernetes = w.pool.lend(w.tb)
	} else {
		w.kubernetes = startServer(w.tb, sandbox.Options{Clusters: clusters, NoControllers: noControllers})
	}
	ts.Check(os.WriteFile(own.Kubeconfig, []byte(ts.ReadFile(w.kubernetes.Kubeconfig)), 0o600))
	earlier, _ := os.ReadFile(w.kubernetes.auditLog) // it may have none yet
	w.auditLines = bytes.Count(earlier, []byte("\n"))
}

func serverOf(ts *testscript.TestScript) *server {
	s := worldOf(ts).kubernetes
	if s == nil {
		ts.Fatalf("this needs `world kubernetes` first")
	}
	return s
}

func apiServer(ts *testscript.TestScript, args []string) {
	switch s := serverOf(ts); strings.Join(args, " ") {
	case "stop":
		s.stopped = true
		s.StopAPIServer()
	case "start":
		ts.Check(s.StartAPIServer(worldOf(ts).tb.Context()))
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
		seen = append(seen, request{line: strings.TrimSpace(r.Method + " " + r.URL + " " + r.Body),
			writes: r.Method != http.MethodGet})
	}
	return seen
}

// takeKubernetesRequests leaves out those of kubectl and of the sandbox itself: they are the script's own doing.
func takeKubernetesRequests(ts *testscript.TestScript) []request {
	w := worldOf(ts)
	lines := slices.Collect(strings.Lines(ts.ReadFile(serverOf(ts).auditLog)))
	var seen []request
	for _, line := range lines[w.auditLines:] {
		var event struct{ Verb, RequestURI, UserAgent string }
		ts.Check(json.Unmarshal([]byte(line), &event))
		if strings.HasPrefix(event.UserAgent, "kubectl") || event.UserAgent == "sandbox-readiness" {
			continue
		}
		reads := slices.Contains([]string{"get", "list", "watch"}, event.Verb) ||
			strings.Contains(event.RequestURI, "dryRun=All")
		seen = append(seen, request{line: event.Verb + " " + event.RequestURI, writes: !reads})
	}
	w.auditLines = len(lines)
	return seen
}
