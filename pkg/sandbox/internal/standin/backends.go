package standin

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"k8s.io/client-go/util/cert"
)

// backends is an HTTP proxy that connects to nothing: it answers in place of the pods behind some hosts, and
// refuses all others.
type backends struct {
	listener  net.Listener
	hosts     sync.Map
	key       *ecdsa.PrivateKey
	authority *x509.Certificate
}

func newBackends(ctx context.Context) (b *backends, err error) {
	b = &backends{}
	if b.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if b.authority, err = cert.NewSelfSignedCACert(cert.Config{CommonName: "clusterctl sandbox"}, b.key); err != nil {
		return nil, err
	}
	b.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	return b, err
}

func (b *backends) answerAt(host string) { b.hosts.Store(host, true) }

func (b *backends) caBundle() string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{
		Type: cert.CertificateBlockType, Bytes: b.authority.Raw,
	}))
}

func (b *backends) serve(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { b.listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		conn, err := b.listener.Accept()
		if err != nil {
			return
		}
		connections.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			_ = b.tunnel(conn) // The caller sees the connection end, and reports that.
		})
	}
}

// tunnel serves one CONNECT, and one request inside it.
func (b *backends) tunnel(conn net.Conn) error {
	connect, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return err
	}
	if _, served := b.hosts.Load(connect.URL.Hostname()); !served {
		_, err := io.WriteString(conn,
			"HTTP/1.1 503 no endpoints available: nothing serves this in the sandbox\r\n\r\n")
		return err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return err
	}
	secured := tls.Server(conn, &tls.Config{GetCertificate: b.certificate})
	request, err := http.ReadRequest(bufio.NewReader(secured))
	if err != nil {
		return err
	}
	status, reply := answer(request)
	body, err := json.Marshal(reply)
	if err != nil {
		return err
	}
	return (&http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header:        http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}).Write(secured)
}

func (b *backends) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	leaf := &x509.Certificate{DNSNames: []string{hello.ServerName}, NotBefore: b.authority.NotBefore,
		NotAfter: b.authority.NotAfter}
	der, err := x509.CreateCertificate(rand.Reader, leaf, b.authority, b.key.Public(), b.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: b.key}, err
}

// answer admits whatever is under review, and tells discovery that an API has no resources.
func answer(request *http.Request) (status int, reply fields) {
	var review fields
	if json.NewDecoder(request.Body).Decode(&review) == nil && review["kind"] == "AdmissionReview" {
		return http.StatusOK, fields{
			"apiVersion": review["apiVersion"], "kind": review["kind"],
			"response": fields{"uid": text(review, "request", "uid"), "allowed": true},
		}
	}
	if version, ok := strings.CutPrefix(request.URL.Path, "/apis/"); ok && strings.Count(version, "/") == 1 {
		return http.StatusOK, fields{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version,
			"resources": []fields{}}
	}
	return http.StatusNotFound, fields{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound",
		"code": http.StatusNotFound}
}
