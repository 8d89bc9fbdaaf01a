package main

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

// stage is the API server that all tools take turns on, and a proxy to it that counts and delays requests.
type stage struct {
	programs map[string]string
	dir      string
	sandbox  *sandbox.Sandbox
	client   *rest.RESTClient
	version  string
	env      []string // beside the sandbox's

	proxy           *httptest.Server
	direct, proxied string // kubeconfigs
	requests, delay atomic.Int64
}

func newStage(ctx context.Context, programs map[string]string, controllers bool) (*stage, error) {
	dir, err := os.MkdirTemp("", "clusterctl-bench-")
	if err != nil {
		return nil, err
	}
	s := &stage{programs: programs, dir: dir, direct: filepath.Join(dir, "direct"),
		proxied: filepath.Join(dir, "proxied")}
	if err := s.start(ctx, controllers); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *stage) start(ctx context.Context, controllers bool) (err error) {
	if s.sandbox, err = sandbox.Start(ctx, sandbox.Options{NoDNS: true, NoControllers: !controllers}); err != nil {
		return err
	}
	if s.client, err = newClient(s.sandbox.RESTConfig()); err != nil {
		return err
	}
	var version struct{ GitVersion string }
	if err := decode(ctx, s.client.Get().AbsPath("/version"), &version); err != nil {
		return err
	}
	s.version = version.GitVersion
	if err := s.client.Post().AbsPath("/api/v1/namespaces").Body([]byte(`{"metadata": {"name": "` + namespace + `"}}`)).
		Do(ctx).Error(); err != nil {
		return err
	}
	if err := s.startProxy(); err != nil {
		return err
	}

	config, err := clientcmd.LoadFromFile(s.sandbox.Kubeconfig)
	if err != nil {
		return err
	}
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	if err := clientcmd.WriteToFile(*config, s.direct); err != nil {
		return err
	}
	config.Clusters[current.Cluster].Server = s.proxy.URL
	config.Clusters[current.Cluster].CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: s.proxy.Certificate().Raw,
	})
	return clientcmd.WriteToFile(*config, s.proxied)
}

func (s *stage) startProxy() error {
	target, err := url.Parse(s.sandbox.RESTConfig().Host)
	if err != nil {
		return err
	}
	upstream := httputil.NewSingleHostReverseProxy(target)
	upstream.ErrorLog = log.New(io.Discard, "", 0)
	if upstream.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(s.sandbox.RESTConfig())); err != nil {
		return err
	}
	s.proxy = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		time.Sleep(time.Duration(s.delay.Load()))
		upstream.ServeHTTP(w, r)
	}))
	s.proxy.EnableHTTP2, s.proxy.Config.ErrorLog = true, upstream.ErrorLog
	s.proxy.StartTLS()
	return nil
}

func (s *stage) close() (err error) {
	if s.proxy != nil {
		s.proxy.Close()
	}
	if s.sandbox != nil {
		err = s.sandbox.Close()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// delete removes objects or collections. It reads no answer, since a child process's peak memory starts at that of this
// one.
func (s *stage) delete(ctx context.Context, paths []string) error {
	return inParallel(len(paths), func(i int) error {
		answer, err := s.client.Delete().AbsPath(paths[i]).Timeout(10 * time.Minute).Stream(ctx)
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		return answer.Close()
	})
}

// count returns how many objects a collection has. With a field selector it only tells none from some.
func (s *stage) count(ctx context.Context, path, fields string) (int, error) {
	var list struct {
		Metadata metav1.ListMeta
		Items    []struct{}
	}
	err := decode(ctx, s.client.Get().AbsPath(path).Param("limit", "1").Param("fieldSelector", fields), &list)
	if list.Metadata.RemainingItemCount != nil {
		return len(list.Items) + int(*list.Metadata.RemainingItemCount), err
	}
	return len(list.Items), err
}

func decode(ctx context.Context, request *rest.Request, into any) error {
	body, err := request.DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
