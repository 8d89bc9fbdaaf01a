package sandbox

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/clusterctl/clusterctl/pkg/sandbox/internal/standin"
)

const (
	// etcd listens on sockets in the workspace, so it needs no port and no other user can reach it.
	// It wants their names to look like host:port.
	etcdSocket     = "etcd:2379"
	etcdPeerSocket = "etcd:2380"

	startTimeout = 3 * time.Minute
)

// controlPlane is etcd, kube-apiserver, and what stands in for the rest of a cluster.
type controlPlane struct {
	workspace    *workspace
	name, folder string // its context, and its part of the workspace
	program      string // kube-apiserver
	options      Options
	port         int
	admin        *rest.Config

	etcd, apiServer *process
	standIns        *standin.Cluster
}

func (c *controlPlane) start(ctx context.Context, options Options) error {
	etcd, err := findProgram(options.Binaries, "etcd")
	if err != nil {
		return err
	}
	if c.program, err = findProgram(options.Binaries, "kube-apiserver"); err != nil {
		return err
	}
	c.options = options
	standInToken, err := c.writeCredentials()
	if err != nil {
		return err
	}
	if err := c.startEtcd(etcd); err != nil {
		return err
	}
	if c.standIns, err = standin.Listen(ctx); err != nil {
		return err
	}
	if err := c.startOnFreePort(ctx); err != nil {
		return err
	}
	if options.NoControllers {
		return nil
	}
	config := rest.CopyConfig(c.admin)
	config.BearerToken = standInToken
	return c.standIns.Control(ctx, config)
}

// writeKubeconfig gives each control plane a context. The first is the current one.
func writeKubeconfig(path string, all []*controlPlane) error {
	config := clientcmdapi.NewConfig()
	for _, c := range all {
		config.Clusters[c.name] = &clientcmdapi.Cluster{Server: c.admin.Host, CertificateAuthorityData: c.admin.CAData}
		config.AuthInfos[c.name] = &clientcmdapi.AuthInfo{Token: c.admin.BearerToken}
		config.Contexts[c.name] = &clientcmdapi.Context{Cluster: c.name, AuthInfo: c.name}
	}
	config.CurrentContext = all[0].name
	return clientcmd.WriteToFile(*config, path)
}

func (c *controlPlane) startEtcd(program string) (err error) {
	env := slices.DeleteFunc(slices.Clone(c.options.APIServerEnv), func(v string) bool {
		return !strings.HasPrefix(v, "GO")
	})
	c.etcd, err = c.workspace.run(c.folder, program, append(env, "ETCD_UNSUPPORTED_ARCH="+runtime.GOARCH), []string{
		"--data-dir=etcd-data",
		"--listen-client-urls=unix://" + etcdSocket,
		"--advertise-client-urls=unix://" + etcdSocket,
		"--listen-peer-urls=unix://" + etcdPeerSocket,
		"--initial-advertise-peer-urls=unix://" + etcdPeerSocket,
		"--initial-cluster=default=unix://" + etcdPeerSocket,
		// A lone member need not wait a second to elect itself. A faster heartbeat would cost CPU for as long as it
		// runs.
		"--election-timeout=500",
		"--unsafe-no-fsync",
	})
	return err
}

// writeCredentials sets c.admin but for its address. The stand-ins get a user of their own, so that an audit log
// tells their writes from the caller's.
func (c *controlPlane) writeCredentials() (standInToken string, err error) {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return "", err
	}
	certificate, err := servingCertificate(key)
	if err != nil {
		return "", err
	}
	c.admin = &rest.Config{BearerToken: rand.Text(), QPS: -1, TLSClientConfig: rest.TLSClientConfig{
		CAData: certificate,
	}}
	standInToken = rand.Text()
	return standInToken, c.workspace.write(map[string][]byte{
		c.folder + "/serving.crt": certificate,
		c.folder + "/server.key":  key,
		c.folder + "/tokens.csv": fmt.Appendf(nil,
			"%s,sandbox-admin,1,system:masters\n%s,system:sandbox-controllers,2,system:masters\n",
			c.admin.BearerToken, standInToken),
	})
}

// servingCertificate is its own authority. client-go would make it with RSA, which is slow in every handshake.
func servingCertificate(keyPEM []byte) ([]byte, error) {
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, err
	}
	own := &x509.Certificate{
		Subject: pkix.Name{CommonName: "sandbox"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(10, 96, 0, 1)},
		DNSNames:    []string{"localhost", "kubernetes.default.svc"},
	}
	der, err := x509.CreateCertificate(rand.Reader, own, own, key.(crypto.Signer).Public(), key)
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), err
}

// startOnFreePort lets kube-apiserver's own bind decide whether a port is free, which leaves no race. The ports lie
// below those that the kernel hands out, so no connection takes ours while the server restarts.
func (c *controlPlane) startOnFreePort(ctx context.Context) (err error) {
	for range 10 {
		c.port = 12000 + mathrand.IntN(18000)
		c.admin.Host = "https://127.0.0.1:" + strconv.Itoa(c.port)
		if err = c.startAPIServer(ctx); err == nil || !strings.Contains(err.Error(), "address already in use") {
			break
		}
	}
	return err
}

func (c *controlPlane) startAPIServer(ctx context.Context) error {
	c.apiServer.kill()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	// Started before etcd listens, kube-apiserver would back off for a second.
	err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		_, err := os.Stat(c.workspace.path(c.folder + "/" + etcdSocket))
		return err == nil, c.etcd.failure()
	})
	if err != nil {
		return fmt.Errorf("waiting for etcd: %w", err)
	}
	// Calls to webhooks and aggregated APIs go to the stand-ins, and so never leave this machine.
	env := append([]string{"HTTPS_PROXY=" + c.standIns.ProxyURL(), "NO_PROXY=etcd"}, c.options.APIServerEnv...)
	c.apiServer, err = c.workspace.run(c.folder, c.program, env, slices.Concat([]string{
		"--etcd-servers=unix://" + etcdSocket,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(c.port),
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=serving.crt",
		"--tls-private-key-file=server.key",
		"--token-auth-file=tokens.csv",
		"--authorization-mode=RBAC",
		"--service-account-key-file=server.key",
		"--service-account-signing-key-file=server.key",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		// No collector runs, so its finalizers would stay for ever.
		"--enable-garbage-collector=false",
	}, c.options.APIServerArgs))
	if err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}

func (c *controlPlane) awaitAPIServer(ctx context.Context) error {
	config := dynamic.ConfigFor(c.admin)
	config.UserAgent, config.Timeout = "sandbox-readiness", 5*time.Second
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return err
	}
	// The server reports ready a moment before it has made its own namespaces.
	pending := []string{"/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"}
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		for len(pending) > 0 && client.Get().AbsPath(pending[0]).MaxRetries(0).Do(ctx).Error() == nil {
			pending = pending[1:]
		}
		return len(pending) == 0, cmp.Or(c.etcd.failure(), c.apiServer.failure())
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("waiting for kube-apiserver: %w; its log ends with:\n%s", err, c.apiServer.lastWords())
	}
	return err
}

func (c *controlPlane) stop() {
	if c.standIns != nil {
		c.standIns.Close()
	}
	c.apiServer.kill()
	c.etcd.kill()
}
