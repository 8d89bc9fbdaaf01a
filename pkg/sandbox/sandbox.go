// Package sandbox runs a throw-away world on loopback: a real etcd and kube-apiserver, and a simulator of
// Scaleway DNS. It has no nodes, so stand-in controllers mark workloads as rolled out and no container runs.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/pkg/sandbox/internal/standin"
)

// Options says what a sandbox holds. The zero value gives both halves.
type Options struct {
	// Zones are the DNS zones that exist at the start.
	Zones []string
	// Clusters names the contexts of the kubeconfig, each of which gets an API server of its own. The default is one,
	// named sandbox. The first is the current context, and the one that the methods of [Sandbox] are about.
	Clusters []string
	// NoDNS and NoKubernetes each leave one half out.
	NoDNS, NoKubernetes bool
	// NoControllers leaves the stand-in controllers out: nothing gets a status, no namespace gets its default
	// ServiceAccount, and none finishes deleting. To hold back one object, see [HoldAnnotation].
	NoControllers bool
	// Binaries is the folder with etcd and kube-apiserver. Without it they are looked for in KUBEBUILDER_ASSETS,
	// on PATH, and where [Fetch] puts them.
	Binaries string
	// APIServerArgs and APIServerEnv are further flags and NAME=value variables for kube-apiserver. etcd also gets
	// those for Go's runtime, such as GOGC.
	APIServerArgs, APIServerEnv []string
}

// HoldAnnotation keeps the stand-in controllers away from an object, whatever its value, so it never becomes ready.
const HoldAnnotation = standin.HoldAnnotation

// Sandbox is a running world. Its processes and files go with [Sandbox.Close], or else when the caller's process ends.
type Sandbox struct {
	// Kubeconfig is the path of a kubeconfig with an administrator's credentials. With NoKubernetes it is empty inside.
	Kubeconfig string
	// DNS is the simulator, or nil with NoDNS.
	DNS *DNS

	workspace    *workspace
	controlPlane *controlPlane // the first of all
	all          []*controlPlane
	variables    []string
	close        func() error
}

// Start returns once everything answers. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	if err := checkClusters(options.Clusters); err != nil {
		return nil, err
	}
	workspace, err := newWorkspace()
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Kubeconfig: workspace.path("kubeconfig"), workspace: workspace}
	s.close = sync.OnceValue(s.stop)
	if err := s.start(ctx, options); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, options Options) error {
	// Both files exist even where their half does not, or clients would fall back to the real ones at home.
	const scalewayConfig = "scaleway.yaml"
	if err := s.workspace.write(map[string][]byte{
		filepath.Base(s.Kubeconfig): nil, scalewayConfig: []byte("{}\n"),
	}); err != nil {
		return err
	}
	s.variables = []string{
		"KUBECONFIG=" + s.Kubeconfig,
		"KUBECACHEDIR=" + s.workspace.path("kubectl-cache"),
		"SCW_CONFIG_PATH=" + s.workspace.path(scalewayConfig),
	}
	if !options.NoDNS {
		var err error
		if s.DNS, err = StartDNS(ctx, options.Zones...); err != nil {
			return err
		}
		host, port, _ := strings.Cut(s.DNS.Addr, ":")
		s.variables = slices.Concat(s.variables, s.DNS.Env(), []string{
			"SANDBOX_DNS_HOST=" + host, "SANDBOX_DNS_PORT=" + port,
		})
	}
	if options.NoKubernetes {
		return nil
	}
	names := options.Clusters
	if len(names) == 0 {
		names = []string{"sandbox"}
	}
	starts, ctx := errgroup.WithContext(ctx)
	starts.SetLimit(runtime.NumCPU()) // a start is bound by the processor, and has a time limit
	for i, name := range names {
		c := &controlPlane{workspace: s.workspace, name: name, folder: strconv.Itoa(i)}
		s.all = append(s.all, c)
		starts.Go(func() error { return c.start(ctx, options) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	s.controlPlane = s.all[0]
	return writeKubeconfig(s.Kubeconfig, s.all)
}

// maxClusters keeps a slip from filling the memory, of which each takes some 300 MB.
const maxClusters = 20

func checkClusters(names []string) error {
	if len(names) > maxClusters {
		return fmt.Errorf("a sandbox has at most %d clusters: rehearse a part of the fleet", maxClusters)
	}
	for i, name := range names {
		if name == "" || slices.Index(names, name) < i {
			return fmt.Errorf("the cluster name %q is empty or given twice: give each cluster a name of its own", name)
		}
	}
	return nil
}

// Env returns the whole environment for a command that runs in the sandbox: the caller's own, without anything that
// leads to a real cluster or Scaleway account, and with the sandbox's addresses and credentials.
func (s *Sandbox) Env() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return leadsOutside(variable) || strings.HasPrefix(variable, "PATH=")
	})
	path := os.Getenv("PATH")
	if s.controlPlane != nil { // kubectl is usually beside kube-apiserver.
		path += string(os.PathListSeparator) + filepath.Dir(s.controlPlane.program)
	}
	return slices.Concat(env, s.variables, []string{"PATH=" + path})
}

// leadsOutside knows the variables of the Scaleway SDK, client-go, Helm and Terraform's Kubernetes provider.
func leadsOutside(variable string) bool {
	return slices.ContainsFunc(
		[]string{"SCW_", "SCALEWAY_", "KUBECONFIG=", "KUBECACHEDIR=", "KUBERNETES_", "POD_NAMESPACE=", "KUBE_",
			"HELM_KUBE"},
		func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

// RESTConfig returns an administrator's client configuration without a rate limit, or nil with NoKubernetes.
func (s *Sandbox) RESTConfig() *rest.Config {
	if s.controlPlane == nil {
		return nil
	}
	return rest.CopyConfig(s.controlPlane.admin)
}

// StopAPIServer kills kube-apiserver. etcd keeps its objects for [Sandbox.StartAPIServer].
func (s *Sandbox) StopAPIServer() {
	if s.controlPlane != nil {
		s.controlPlane.apiServer.kill()
	}
}

// StartAPIServer starts kube-apiserver again at the same address, and waits for it. One that still runs is killed
// first.
func (s *Sandbox) StartAPIServer(ctx context.Context) error {
	if s.controlPlane == nil {
		return errors.New("this sandbox has no Kubernetes")
	}
	return s.controlPlane.startAPIServer(ctx)
}

// Close ends the sandbox's processes and removes its files. It may be called more than once.
func (s *Sandbox) Close() error { return s.close() }

func (s *Sandbox) stop() error {
	for _, c := range s.all {
		c.stop()
	}
	var err error
	if s.DNS != nil {
		err = s.DNS.Close()
	}
	return errors.Join(err, s.workspace.close())
}
