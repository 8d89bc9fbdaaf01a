package main

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

const (
	fleetMembers, memberObjects, memberRecords = 10, 200, 20
	fleetDelay                                 = 50 * time.Millisecond
)

func contextOf(member int) string { return fmt.Sprint("c", member) }

// writeFleets writes one member's spec, and fleets of it named after their sizes.
func writeFleets(dir string, sizes ...int) error {
	member := []byte(`apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: "${vars.env}.example.com"}
spec:
  kubernetes: {context: "${vars.env}"}
  manifests: [{name: bench, path: ` + manifestFile + `, namespace: ` + namespace + `, createNamespace: true}]
  dns:
    zone: example.com
    records:
`)
	for i := range memberRecords {
		member = fmt.Appendf(member, "      - {name: \"r%d.${vars.env}.example.com\", type: A, values: [192.0.2.1]}\n",
			i)
	}
	files := map[string][]byte{"member.yaml": member}
	for _, size := range sizes {
		var contexts []string
		for i := range size {
			contexts = append(contexts, contextOf(i))
		}
		files[fmt.Sprintf("fleet-%d.yaml", size)] = fleetOf("member.yaml", contexts)
	}
	return errors.Join(writeWorkload(dir, memberObjects, 0), writeFiles(dir, files))
}

// fleetOf returns a fleet that has the same member in each context, which is its variable env.
func fleetOf(member string, contexts []string) []byte {
	fleet := []byte("apiVersion: clusterctl.dev/v1\nkind: Fleet\nmetadata: {name: bench}\nspec:\n  stages:\n  - " +
		"name: all\n    parallel: 2\n    clusters:\n")
	for _, name := range contexts {
		fleet = fmt.Appendf(fleet, "    - {file: %s, vars: {env: %s}}\n", member, name)
	}
	return fleet
}

// onFleet gives measure a stage that has these clusters, and no proxy yet.
func onFleet(
	ctx context.Context, programs map[string]string, clusters []string, measure func(*stage) error,
) (err error) {
	s := &stage{programs: programs}
	if s.dir, err = os.MkdirTemp("", "clusterctl-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	options := sandbox.Options{Zones: []string{"example.com"}, Clusters: clusters, NoKubernetes: clusters == nil,
		NoControllers: true}
	if s.sandbox, err = sandbox.Start(ctx, options); err != nil {
		return err
	}
	if err := writeFleets(s.dir, fleetMembers, 20, 200); err != nil {
		return err
	}
	return measure(s)
}

// timeInTurns has the trials alternate, after one round that warms up and counts requests.
func (s *stage) timeInTurns(
	ctx context.Context, kubeconfig string, runs int, trials ...trial,
) (map[trial]*result, error) {
	results := map[trial]*result{}
	for range runs + 1 {
		for _, t := range trials {
			s.requests.Store(0)
			used, err := s.run(ctx, t, kubeconfig)
			if err != nil {
				return nil, err
			}
			if m := results[t]; m == nil {
				results[t] = &result{requests: s.requests.Load()}
			} else {
				m.times, m.cpuTimes, m.peakBytes = append(m.times, used.time), append(m.cpuTimes,
					used.cpuTime), max(m.peakBytes, used.peakBytes)
			}
		}
	}
	return results, nil
}

func measureFleetValidate(ctx context.Context, programs map[string]string, runs int) error {
	large, small := trial{tool: "clusterctl", args: "validate fleet-200.yaml"}, trial{
		tool: "clusterctl", args: "validate fleet-20.yaml",
	}
	r := row{
		name:   "fleet-validate",
		title:  fmt.Sprintf("validate members of %d objects and %d records", memberObjects, memberRecords),
		trials: []trial{large, small}, goals: []goal{{title: "200 members / 20", of: large, over: small, atMost: 12}},
	}
	return onFleet(ctx, programs, nil, func(s *stage) error {
		results, err := s.timeInTurns(ctx, s.sandbox.Kubeconfig, runs, r.trials...)
		if err != nil {
			return err
		}
		return r.report(os.Stdout, results)
	})
}

// measureFleet times kubectl once, on the first few members, since it takes minutes. The members are alike and it
// takes them in turn, so its goal shrinks in proportion.
func measureFleet(ctx context.Context, programs map[string]string, runs, diffed int) error {
	var clusters, diffs []string
	for i := range fleetMembers {
		clusters = append(clusters, contextOf(i))
		diffs = append(diffs, "diff --server-side -f "+manifestFile+" --context "+clusters[i])
	}
	file := fmt.Sprintf("-f fleet-%d.yaml", fleetMembers)
	all := trial{tool: "clusterctl", args: "update --detailed-exitcode " + file}
	one := trial{tool: "clusterctl", args: "update --detailed-exitcode -f member.yaml --var env=c0"}
	bare := trial{tool: "floor", args: "floor fleet"}
	loop := trial{tool: "kubectl", args: strings.Join(diffs[:diffed], ";")}
	r := row{
		name: "fleet", trials: slices.DeleteFunc([]trial{all, one, bare}, func(t trial) bool {
			return programs[t.tool] == ""
		}),
		title: fmt.Sprintf(
			"plan, nothing changed, %d API servers with %d objects and %d records each, %s added to each request",
			fleetMembers, memberObjects, memberRecords, fleetDelay),
		goals: []goal{
			{title: "the fleet / one member", of: all, over: one, atMost: 2},
			{title: "the fleet's lists, only fetched / one member", of: bare, over: one},
			{title: fmt.Sprintf("kubectl on %d members / the fleet", diffed), of: loop, over: all,
				atLeast: 20 * float64(diffed) / fleetMembers},
		},
	}
	return onFleet(ctx, programs, clusters, func(s *stage) error {
		if _, err := s.run(ctx, trial{tool: "clusterctl", args: "update --yes --wait=false " + file},
			s.sandbox.Kubeconfig); err != nil {
			return err
		}
		proxies, err := s.delayAll()
		for _, proxy := range proxies {
			defer proxy.Close()
		}
		if err != nil {
			return err
		}
		results, err := s.timeInTurns(ctx, s.proxied, runs, r.trials...)
		if err == nil && programs["kubectl"] != "" {
			var used usage
			s.requests.Store(0)
			used, err = s.run(ctx, loop, s.proxied)
			r.trials = append(r.trials, loop)
			results[loop] = used.asResult(s.requests.Load())
		}
		if err != nil {
			return err
		}
		return r.report(os.Stdout, results)
	})
}

// delayAll puts a proxy before each API server and before Scaleway's, for later runs with s.proxied.
func (s *stage) delayAll() (proxies []*httptest.Server, _ error) {
	delayed := func(address string, transport http.RoundTripper) *httptest.Server {
		target, _ := url.Parse(address) // the sandbox's own
		upstream := httputil.NewSingleHostReverseProxy(target)
		upstream.Transport, upstream.ErrorLog = transport, log.New(io.Discard, "", 0)
		proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.requests.Add(1)
			time.Sleep(fleetDelay)
			upstream.ServeHTTP(w, r)
		}))
		proxy.Config.ErrorLog, proxies = upstream.ErrorLog, append(proxies, proxy)
		return proxy
	}
	config, err := clientcmd.LoadFromFile(s.sandbox.Kubeconfig)
	if err != nil {
		return nil, err
	}
	for _, cluster := range config.Clusters {
		transport, err := rest.TransportFor(&rest.Config{
			TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CertificateAuthorityData},
		})
		if err != nil {
			return proxies, err
		}
		proxy := delayed(cluster.Server, transport)
		proxy.EnableHTTP2 = true
		proxy.StartTLS()
		cluster.Server = proxy.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{
			Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw,
		})
	}
	scaleway := delayed(s.sandbox.DNS.URL, nil)
	scaleway.Start()
	s.env, s.proxied = []string{"SCW_API_URL=" + scaleway.URL}, filepath.Join(s.dir, "proxied")
	return proxies, clientcmd.WriteToFile(*config, s.proxied)
}
