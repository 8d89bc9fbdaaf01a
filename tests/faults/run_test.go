package faults

import (
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// run is one process of the binary, behind a proxy of its own.
type run struct {
	t       *testing.T
	cmd     *exec.Cmd
	proxy   *proxy
	log     string // the file that takes both outputs
	started chan struct{}

	struck    atomic.Bool // its fault has happened
	aftermath sync.WaitGroup
}

func (w *world) start(t *testing.T, s spec, f fault, args ...string) *run {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, s.files()))
	r := &run{t: t, log: filepath.Join(dir, "log"), started: make(chan struct{})}
	r.proxy = newProxy(w, r, f)
	t.Cleanup(r.proxy.close)

	kubeconfig := filepath.Join(dir, "kubeconfig")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.proxy.kubernetes.Certificate().Raw})
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"proxy": {Server: r.proxy.kubernetes.URL, CertificateAuthorityData: authority},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: w.sandbox.RESTConfig().BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "admin"}},
		CurrentContext: "proxy",
	}, kubeconfig))
	log, err := os.Create(r.log)
	must(t, err)
	defer log.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	if args[0] != "history" {
		args = append(args, "--timeout=90s")
	}
	r.cmd = exec.CommandContext(ctx, w.binary, args...)
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = dir, log, log
	r.cmd.Env = append(w.sandbox.Env(), "KUBECONFIG="+kubeconfig, "SCW_API_URL="+r.proxy.dns.URL)
	if s.Files != nil {
		r.cmd.Env = append(r.cmd.Env, w.env...)
	}
	must(t, r.cmd.Start())
	close(r.started)
	return r
}

// wait returns the exit status, or -1 for a killed run, once nothing of the run is on its way any more.
func (r *run) wait() int {
	_ = r.cmd.Wait() // the status says it all
	r.proxy.close()
	r.aftermath.Wait()
	status := r.cmd.ProcessState.ExitCode()
	if status != 0 {
		r.t.Logf("%v", r)
	}
	if strings.Contains(r.output(), "goroutine ") {
		r.t.Fatal("the run crashed")
	}
	return status
}

func (r *run) succeed(what string) {
	r.t.Helper()
	if status := r.wait(); status != 0 {
		r.t.Fatalf("%s ended with status %d", what, status)
	}
}

func (r *run) output() string {
	data, _ := os.ReadFile(r.log) // start made it
	return string(data)
}

// await waits until the run has printed something.
func (r *run) await(text string) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(r.output(),
		text); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("%q was never printed by %v", text, r)
		}
	}
}

func (r *run) changes() []*request {
	var changes []*request
	for _, request := range r.proxy.seen() {
		if request.isChange() {
			changes = append(changes, request)
		}
	}
	return changes
}

func (r *run) String() string {
	requests := r.proxy.seen()
	return fmt.Sprintf("%s\n%s\nlast requests: %q", r.cmd.Args[1:], r.output(), requests[max(len(requests)-8, 0):])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
