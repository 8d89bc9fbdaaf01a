package charts

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tests/internal/checkout"
)

const lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/clusterctl"

// A cluster is an API server that serves one trial at a time. Programs reach it through a proxy, so the tests see what
// a program wrote without believing its output.
type cluster struct {
	*sandbox.Sandbox
	client           *http.Client
	clusterctl, helm string
	home             string
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{helm: sandboxtest.Tool(t, "helm"), clusterctl: checkout.Build(t), home: t.TempDir()}
	c.Sandbox = sandboxtest.Start(t, sandbox.Options{NoDNS: true})
	var err error
	c.client, err = rest.HTTPClientFor(c.RESTConfig())
	must(t, err)
	return c
}

// request returns the answer, or nil if there is no such object. A PATCH is a merge patch.
func (c *cluster) request(t *testing.T, method, path, body string) *unstructured.Unstructured {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, c.RESTConfig().Host+path, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	must(t, err)
	defer response.Body.Close()
	answer := &unstructured.Unstructured{}
	must(t, json.NewDecoder(response.Body).Decode(&answer.Object))
	switch {
	case response.StatusCode == http.StatusNotFound && method != http.MethodPost:
		return nil
	case response.StatusCode >= http.StatusBadRequest:
		t.Fatalf("%s %s: %v", method, path, answer.Object["message"])
	}
	return answer
}

func (c *cluster) list(t *testing.T, path string) (items []*unstructured.Unstructured) {
	t.Helper()
	all, _ := c.request(t, http.MethodGet, path, "").Object["items"].([]any)
	for _, item := range all {
		items = append(items, &unstructured.Unstructured{Object: item.(map[string]any)})
	}
	return items
}

func pathIn(namespace, resource string) string {
	return "/api/v1/namespaces/" + namespace + "/" + resource
}

// forget deletes all that clusterctl has stored for itself, so that the next trial finds a cluster without an owner.
func (c *cluster) forget(t *testing.T) {
	for _, resource := range []string{"secrets", "configmaps"} {
		c.request(t, http.MethodDelete, pathIn("clusterctl-system", resource), "")
		for _, object := range c.list(t, pathIn("kube-system", resource)) {
			if strings.HasPrefix(object.GetName(), "clusterctl") {
				c.request(t, http.MethodDelete, pathIn("kube-system", resource)+"/"+object.GetName(), "")
			}
		}
	}
	for deleted := false; !deleted; time.Sleep(20 * time.Millisecond) {
		deleted = c.request(t, http.MethodDelete, "/api/v1/namespaces/clusterctl-system", "") == nil
	}
}

// A write is a request that created or changed an object.
type write struct {
	path    string
	created bool
	object  *unstructured.Unstructured
}

// A run is one ended process.
type run struct {
	args           []string
	status         int // -1 if it was killed
	stdout, stderr string
	writes         []write
}

func (r *run) output() string { return strings.TrimSpace(r.stdout + r.stderr) }

// run runs clusterctl or helm in the trial's folder. Unless killAt is 0, the program is killed as it sends that write.
func (c *cluster) run(tr *trial, killAt int, program string, args ...string) *run {
	ctx, kill := context.WithTimeout(tr.t.Context(), 10*time.Minute)
	defer kill()
	p := &proxy{killAt: killAt, kill: kill}
	server := p.start(tr.t, c)
	kubeconfig := filepath.Join(tr.dir, "kubeconfig")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	must(tr.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"proxy": {Server: server.URL, CertificateAuthorityData: authority},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: c.RESTConfig().BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "admin"}},
		CurrentContext: "proxy",
	}, kubeconfig))

	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = tr.dir, &stdout, &stderr
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + c.home, "GOGC=400"}
	must(tr.t, cmd.Start())
	_ = cmd.Wait() // The status says it all.
	server.Close() // This waits for the requests that are still on their way.

	r := &run{args, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), p.writes}
	tr.note("    %s %s  # status %d", filepath.Base(program), strings.Join(args, " "), r.status)
	switch {
	case r.status == -1 && killAt > 0:
		c.request(tr.t, http.MethodDelete, lease, "") // It would expire in time.
	case r.status == -1 || strings.Contains(r.stderr, "\ngoroutine "):
		tr.fail("The program crashed or hung.", "%s", r.output())
	}
	return r
}

// runHelm ends the test if Helm fails, since the case is then at fault.
func (c *cluster) runHelm(tr *trial, args ...string) *run {
	r := c.run(tr, 0, c.helm, args...)
	if r.status != 0 {
		tr.t.Fatalf("%s\n%s", strings.Join(tr.journal, "\n"), r.output())
	}
	return r
}

type proxy struct {
	killAt int
	kill   func()

	mu     sync.Mutex
	sent   int
	writes []write
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/leases") &&
		!strings.HasSuffix(r.URL.Path, "reviews")
}

func (p *proxy) start(t *testing.T, c *cluster) *httptest.Server {
	target, err := url.Parse(c.RESTConfig().Host)
	must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.RESTConfig()))
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	upstream := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Accept-Encoding")
		},
		Transport: transport, ErrorLog: quiet, ModifyResponse: p.record,
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isWrite(r) {
			p.mu.Lock()
			p.sent++
			dead := p.killAt > 0 && p.sent >= p.killAt
			p.mu.Unlock()
			if dead {
				p.kill()
				<-r.Context().Done()
				return
			}
			// A write that is on its way is served, and recorded, even if its sender dies.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
			defer cancel()
			r = r.WithContext(ctx)
		}
		upstream.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog, server.EnableHTTP2 = quiet, true
	server.StartTLS()
	return server
}

func (p *proxy) record(response *http.Response) error {
	r := response.Request
	// Only Helm's own records come in another encoding.
	if !isWrite(r) || r.Method == http.MethodDelete || response.StatusCode >= http.StatusBadRequest ||
		!strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	w := write{r.URL.Path, response.StatusCode == http.StatusCreated, &unstructured.Unstructured{}}
	if err := json.Unmarshal(body, &w.object.Object); err != nil {
		return err
	}
	if r.Method == http.MethodPost {
		w.path += "/" + w.object.GetName()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes = append(p.writes, w)
	return nil
}
