// Package providers holds every DNS provider to one behaviour. It runs the built binary against the Scaleway simulator,
// BIND and Knot, and asks dig what they serve.
package providers

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tests/internal/nameserver"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is one zone at one provider. Exactly one of simulator and server is set.
type world struct {
	*testing.T
	binary, zone string
	simulator    *sandbox.DNS
	server       *nameserver.Server
}

func newWorld(t *testing.T, binary, provider, zone string) *world {
	w := &world{T: t, binary: binary, zone: zone}
	if provider == "scaleway" {
		w.simulator = sandboxtest.Start(t, sandbox.Options{Zones: []string{zone}, NoKubernetes: true}).DNS
		return w
	}
	w.server = must(nameserver.Start(t.Context(), sandboxtest.Tool(t, provider), map[string]string{zone: ""}))
	t.Cleanup(func() { _ = w.server.Close() })
	return w
}

// full returns the full form of a relative name, where @ is the apex.
func (w *world) full(name string) string { return strings.TrimPrefix(name+"."+w.zone, "@.") }

// byHand adds records, given as "name type data", as someone else would.
func (w *world) byHand(lines ...string) {
	var records []*domain.Record
	var script strings.Builder
	for _, line := range lines {
		f := strings.SplitN(line, " ", 3)
		records = append(records, &domain.Record{Name: f[0], Type: domain.RecordType(f[1]), Data: f[2], TTL: 300})
		fmt.Fprintf(&script, "add %s 300 %s %s\n", w.full(f[0]), f[1], f[2])
	}
	if d := w.simulator; d != nil {
		api := domain.NewAPI(must(scw.NewClient(scw.WithAPIURL(d.URL), scw.WithAuth(d.AccessKey, d.SecretKey))))
		must(api.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
			DNSZone: w.zone, Changes: []*domain.RecordChange{{Add: &domain.RecordChangeAdd{Records: records}}},
		}))
		return
	}
	nsupdate := exec.CommandContext(w.Context(), sandboxtest.Tool(w, "nsupdate"), "-v", "-y",
		w.server.TSIG(nameserver.Key))
	nsupdate.Stdin = strings.NewReader(fmt.Sprintf("server %s\nzone %s\n%ssend\n",
		strings.Replace(w.server.Addr, ":", " ", 1), w.zone, &script))
	if output, err := nsupdate.CombinedOutput(); err != nil {
		w.Errorf("nsupdate: %v: %s", err, output)
	}
}

// dig asks for sets, given as "name type", and returns their records as sorted lines of "name ttl type data".
func (w *world) dig(sets ...string) (lines []string) {
	var address string
	if w.server != nil {
		address = w.server.Addr
	} else {
		address = w.simulator.Addr
	}
	host, port, _ := net.SplitHostPort(address)
	arguments := []string{"-r", "@" + host, "-p", port, "+tcp", "+norec", "+noall", "+answer", "+authority", "+time=30"}
	for _, set := range sets {
		name, kind, _ := strings.Cut(set, " ")
		arguments = append(arguments, "-q", w.full(name), "-t", kind)
	}
	output := must(exec.CommandContext(w.Context(), sandboxtest.Tool(w, "dig"), arguments...).Output())
	for line := range strings.Lines(string(output)) {
		f := strings.Fields(line)
		name := strings.TrimSuffix(strings.TrimSuffix(f[0], w.zone+"."), ".")
		if name == "" {
			name = "@"
		}
		if slices.Contains(sets, name+" "+f[3]) {
			lines = append(lines, strings.Join(slices.Concat([]string{name, f[1]}, f[3:]), " "))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(lines)))
}

// serves checks the records of some sets. A line of only "name type" stands for a set that must not exist.
func (w *world) serves(lines ...string) {
	w.Helper()
	var sets, want []string
	for _, line := range lines {
		if f := strings.Fields(line); len(f) == 2 {
			sets = append(sets, line)
		} else {
			sets, want = append(sets, f[0]+" "+f[2]), append(want, line)
		}
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, w.dig(sets...)); diff != "" {
		w.Fatalf("the zone (-want +got):\n%s", diff)
	}
}

// cluster is a spec for the world's zone.
type cluster struct {
	*world
	owner string
	// records are the entries of dns.records, as "name type values" or "name type/ttl values".
	records []string
	// key replaces the name of the TSIG key, and keys the value of CLUSTERCTL_TSIG_KEYS.
	key, keys string
	// intercept, if set, stands between the binary and the provider.
	intercept func(*request)
	process   *os.Process
	started   sync.WaitGroup
}

// request is one call to the provider. Unless it is sent and then answered, its connection breaks.
type request struct {
	writes       bool
	send, answer func()
	// message is a DNS request, and replies are the answers to it once it is sent.
	message []byte
	replies [][]byte
}

func (r *request) pass() { r.send(); r.answer() }

func (w *world) cluster(owner string, records ...string) *cluster {
	return &cluster{world: w, owner: owner, records: records, key: nameserver.Key}
}

func (c *cluster) kill() {
	c.started.Wait()
	_ = c.process.Kill()
}

// run returns the exit status and all output.
func (c *cluster) run(arguments ...string) (int, string) {
	spec := fmt.Sprintf(
		"apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: %s}\nspec:\n  dns:\n    zone: %s\n",
		c.full(c.owner), c.zone)
	command := exec.CommandContext(c.Context(), c.binary, arguments...)
	command.Dir = c.TempDir()
	if d := c.simulator; d != nil {
		command.Env = []string{"SCW_ACCESS_KEY=" + d.AccessKey, "SCW_SECRET_KEY=" + d.SecretKey,
			"SCW_API_URL=" + c.apiURL()}
	} else {
		spec += fmt.Sprintf("    rfc2136: {server: %q, key: %s}\n", c.serverAddress(), c.key)
		command.Env = []string{"CLUSTERCTL_TSIG_KEYS=" + c.keys + "," + c.server.TSIG(c.key)}
	}
	spec += "    records:\n"
	for _, record := range c.records {
		f := strings.SplitN(record, " ", 3)
		kind, ttl, _ := strings.Cut(f[1], "/")
		spec += fmt.Sprintf("      - {name: %q, type: %s, ttl: %s, values: [%s]}\n", c.full(f[0]), kind, ttl, f[2])
	}
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	c.started.Add(1)
	err := errors.Join(os.WriteFile(filepath.Join(command.Dir, "cluster.yaml"), []byte(spec), 0o600), command.Start())
	c.process = command.Process
	if c.started.Done(); err != nil {
		c.Fatal(err)
	}
	_ = command.Wait() // The status says how it ended.
	if c.server != nil && strings.Contains(output.String(), c.server.Secret) {
		c.Errorf("the output has the TSIG secret:\n%s", &output)
	}
	return command.ProcessState.ExitCode(), output.String()
}

// exits checks a command's status, and that its output has some text.
func (c *cluster) exits(status int, text string, arguments ...string) {
	c.Helper()
	if got, output := c.run(arguments...); got != status || !strings.Contains(output, text) {
		c.Fatalf("%s: status %d, want %d and %q:\n%s", arguments, got, status, text, output)
	}
}

// converge updates, and checks that the next plan is empty.
func (c *cluster) converge(flags ...string) {
	c.Helper()
	c.exits(0, "", append([]string{"update", "--yes"}, flags...)...)
	c.exits(0, "", "update", "--detailed-exitcode")
}

func (c *cluster) apiURL() string {
	if c.intercept == nil {
		return c.simulator.URL
	}
	upstream, intercept := httputil.NewSingleHostReverseProxy(must(url.Parse(c.simulator.URL))), c.intercept
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A killed client sends less.
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		reply, answered := httptest.NewRecorder(), false
		intercept(&request{
			writes: r.Method != http.MethodGet,
			send:   func() { upstream.ServeHTTP(reply, r) }, answer: func() { answered = true },
		})
		if !answered {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes())
	}))
	c.Cleanup(proxy.Close)
	return proxy.URL
}

func (c *cluster) serverAddress() string {
	if c.intercept == nil {
		return c.server.Addr
	}
	listener, intercept := must(new(net.ListenConfig).Listen(c.Context(), "tcp", "127.0.0.1:0")), c.intercept
	var serving sync.WaitGroup
	c.Cleanup(func() { _ = listener.Close(); serving.Wait() })
	serving.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { c.relay(&dns.Conn{Conn: socket}, intercept) })
		}
	})
	return listener.Addr().String()
}

func (c *cluster) relay(client *dns.Conn, intercept func(*request)) {
	defer client.Close()
	message, err := client.ReadMsgHeader(nil)
	if err != nil {
		return
	}
	r := &request{writes: int(message[2]>>3) == dns.OpcodeUpdate, message: message}
	r.send = func() {
		server := must(dns.Dial("tcp", c.server.Addr))
		defer server.Close()
		must(server.Write(r.message))
		for soas := 0; soas < 2; {
			var reply dns.Msg
			wire := must(server.ReadMsgHeader(nil))
			if r.replies = append(r.replies, wire); reply.Unpack(wire) != nil || len(reply.Answer) == 0 {
				return
			}
			for _, rr := range reply.Answer {
				if rr.Header().Rrtype == dns.TypeSOA {
					soas++
				}
			}
		}
	}
	r.answer = func() {
		for _, reply := range r.replies {
			_, _ = client.Write(reply) // It may have been killed.
		}
	}
	intercept(r)
}
