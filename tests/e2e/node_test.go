//go:build e2e && linux

package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

const (
	nodeAddress = "10.88.0.1" // as in testdata/init.sh
	nodeDir     = "/run/node"

	// Where pods reach the simulator's API and its name server.
	simulatorURL     = "http://" + nodeAddress + ":8053"
	simulatorAddress = nodeAddress + ":5353"
)

// node is a whole cluster on one node. Nothing that it starts needs stopping: it ends with the namespaces.
type node struct {
	sandbox  *sandbox.Sandbox
	programs string
}

func startNode(t *testing.T, programs string, withAddons bool) *node {
	if os.Getppid() != 1 {
		t.Fatalf("%s is set outside the private namespaces", programsVariable)
	}
	check(t, os.CopyFS(nodeDir, os.DirFS("testdata/node")))
	t.Chdir(nodeDir)
	issueCertificate(t)
	n := &node{programs: programs, sandbox: sandboxtest.Start(t, sandbox.Options{
		Zones:         []string{"example.com"},
		NoControllers: true,
		APIServerEnv:  []string{"NO_PROXY=*"},
		APIServerArgs: []string{
			"--bind-address=0.0.0.0", "--advertise-address=" + nodeAddress, "--endpoint-reconciler-type=lease",
			"--enable-garbage-collector=true", "--enable-priority-and-fairness=true",
			"--kubelet-preferred-address-types=InternalIP",
			"--kubelet-client-certificate=" + nodeDir + "/tls.crt", "--kubelet-client-key=" + nodeDir + "/tls.key",
			"--proxy-client-cert-file=" + nodeDir + "/tls.crt", "--proxy-client-key-file=" + nodeDir + "/tls.key",
			"--requestheader-client-ca-file=" + nodeDir + "/ca.crt",
			"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
			"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		},
	})}
	check(t, os.WriteFile("apiserver.crt", n.sandbox.RESTConfig().CAData, 0o600))
	n.exposeSimulator(t)

	kubeconfig := "--kubeconfig=" + n.sandbox.Kubeconfig
	daemon(t, "containerd", "--config=containerd.toml")
	daemon(t, "kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--root-ca-file=apiserver.crt",
		"--flex-volume-plugin-dir=/var/lib/flex")
	daemon(t, "kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")
	images := []image{probeImage}
	if withAddons {
		images = append(images, addonImages...)
	}
	for _, image := range images {
		archive := image.archive(t, programs)
		eventually(t, "containerd takes "+image.name, func() error {
			_, err := n.try(archive, "ctr", "--namespace=k8s.io", "images", "import", "-")
			return err
		})
	}
	if withAddons {
		n.run(t, "ctr", "--namespace=k8s.io", "images", "import", filepath.Join(programs, ownArchive))
	}
	daemon(t, "kubelet", kubeconfig, "--config=kubelet.yaml", "--node-ip="+nodeAddress)
	daemon(t, "kube-proxy", kubeconfig, "--bind-address="+nodeAddress, "--conntrack-max-per-core=0",
		"--oom-score-adj=0",
		"--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
	n.eventuallyPrints(t, "configured|created", "kubectl", "apply", "--filename=objects.yaml")
	n.addVolumes(t, 3)
	n.run(t, "kubectl", "wait", "--for=condition=Ready", "pod/probe", "--timeout=3m")
	return n
}

func daemon(t *testing.T, name string, args ...string) {
	log, err := os.Create(filepath.Join(nodeDir, name+".log"))
	check(t, err)
	defer log.Close()
	cmd := exec.Command(sandboxtest.Tool(t, name), args...)
	cmd.Stdout, cmd.Stderr = log, log
	check(t, cmd.Start())
	t.Cleanup(func() {
		if t.Failed() {
			end, _ := exec.Command("tail", "-n", "12", log.Name()).Output()
			t.Logf("%s ends:\n%s", log.Name(), end)
		}
	})
}

// issueCertificate writes ca.crt, tls.crt and tls.key. The one certificate serves the API server as a client, and etcd.
func issueCertificate(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	authority, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "e2e authority"}, key)
	check(t, err)
	const domain = ".kube-system.svc.cluster.local"
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "e2e", Organization: []string{"system:masters"}},
		DNSNames:    []string{"zone-dns-etcd" + domain, "*.zone-dns-etcd-peers" + domain},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		NotBefore:   authority.NotBefore, NotAfter: authority.NotAfter,
	}, authority, key.Public(), key)
	check(t, err)
	encodedKey, err := keyutil.MarshalPrivateKeyToPEM(key)
	check(t, err)
	check(t, os.WriteFile("tls.key", encodedKey, 0o600))
	for name, der := range map[string][]byte{"ca.crt": authority.Raw, "tls.crt": leaf} {
		check(t, os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), 0o600))
	}
}

// exposeSimulator relays from the node's address, since the simulator itself listens only on loopback.
func (n *node) exposeSimulator(t *testing.T) {
	api, err := url.Parse(n.sandbox.DNS.URL)
	check(t, err)
	listener, err := net.Listen("tcp", strings.TrimPrefix(simulatorURL, "http://"))
	check(t, err)
	packets, err := net.ListenPacket("udp", simulatorAddress)
	check(t, err)
	go func() { _ = http.Serve(listener, httputil.NewSingleHostReverseProxy(api)) }()
	go func() {
		_ = dns.ActivateAndServe(nil, packets, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			if reply, err := dns.Exchange(query, n.sandbox.DNS.Addr); err == nil {
				_ = w.WriteMsg(reply)
			}
		}))
	}()
}

// addVolumes makes local volumes, which unlike host paths belong to root until a pod's fsGroup says otherwise.
func (n *node) addVolumes(t *testing.T, count int) {
	for i := range count {
		dir := fmt.Sprint("/var/lib/volume-", i)
		check(t, os.Mkdir(dir, 0o755))
		n.create(t, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
			capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: %s},
			nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}}}`,
			filepath.Base(dir), dir))
	}
}

func (n *node) create(t *testing.T, manifest string) {
	t.Helper()
	_, err := n.try([]byte("---\n"+strings.ReplaceAll(manifest, "\t", " ")), "kubectl", "create", "--filename=-")
	check(t, err)
}

// try returns all that a command printed, in its error too.
func (n *node) try(stdin []byte, name string, args ...string) (string, error) {
	cmd := exec.Command("env", append([]string{name}, args...)...)
	if name == "clusterctl" {
		cmd = exec.Command(filepath.Join(n.programs, name), args...)
	}
	cmd.Env, cmd.Stdin = n.sandbox.Env(), bytes.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, output)
	}
	return string(output), err
}

func (n *node) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := n.try(nil, name, args...)
	check(t, err)
	return output
}

// eventuallyPrints repeats a command until it succeeds with output that matches a regular expression.
func (n *node) eventuallyPrints(t *testing.T, pattern, name string, args ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s %s prints %s", name, strings.Join(args, " "), pattern), func() error {
		output, err := n.try(nil, name, args...)
		if err == nil && !regexp.MustCompile(pattern).MatchString(output) {
			return fmt.Errorf("it printed %q", output)
		}
		return err
	})
}

func eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s: %v", what, err)
		}
		time.Sleep(time.Second)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
