package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

const (
	namespace    = "bench"
	manifestFile = "chart/templates/objects.yaml"
	// floorFile has the same objects as lines of JSON, since parsing is no part of the floor.
	floorFile = "objects.jsonl"
)

// kinds are the workload, in equal numbers. NAME and VALUE are filled in.
var kinds = []struct{ path, manifest string }{
	{"/api/v1/namespaces/" + namespace + "/serviceaccounts", `
apiVersion: v1
kind: ServiceAccount
metadata:
  name: NAME
  namespace: bench
`},
	{"/api/v1/namespaces/" + namespace + "/configmaps", `
apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME
  namespace: bench
data:
  LOG_LEVEL: VALUE
  UPSTREAM: NAME.example.com
`},
	{"/api/v1/namespaces/" + namespace + "/services", `
apiVersion: v1
kind: Service
metadata:
  name: NAME
  namespace: bench
spec:
  selector:
    app: NAME
  ports:
    - name: http
      port: 80
      targetPort: 8080
`},
	{"/apis/apps/v1/namespaces/" + namespace + "/deployments", `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
  namespace: bench
spec:
  replicas: 2
  selector:
    matchLabels:
      app: NAME
  template:
    metadata:
      labels:
        app: NAME
    spec:
      serviceAccountName: NAME
      containers:
        - name: app
          image: registry.example.com/app:1.0
          ports:
            - containerPort: 8080
          envFrom:
            - configMapRef:
                name: NAME
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
`},
}

const spec = `apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: bench.example.com}
spec:
  kubernetes: {}
  manifests: [{name: bench, path: ` + manifestFile + `}]
`

func nameOf(object int) string { return fmt.Sprint("app-", object/len(kinds)) }

// writeWorkload gives every tool the same objects, of which some ConfigMaps have another value than at first.
func writeWorkload(dir string, objects, changed int) error {
	var manifests, lines bytes.Buffer
	for i := range objects {
		value := "info"
		if i/len(kinds) < changed {
			value = "debug"
		}
		manifest := strings.NewReplacer("NAME", nameOf(i), "VALUE", value).Replace(kinds[i%len(kinds)].manifest)
		line, err := yaml.YAMLToJSON([]byte(manifest))
		if err != nil {
			return err
		}
		fmt.Fprint(&manifests, "---", manifest)
		fmt.Fprintf(&lines, "%s\n", line)
	}
	if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(manifestFile)), 0o700); err != nil {
		return err
	}
	files, entries := map[string][]byte{
		manifestFile: manifests.Bytes(), floorFile: lines.Bytes(), "cluster.yaml": []byte(spec),
		"chart/Chart.yaml": []byte("{apiVersion: v2, name: bench, version: 1.0.0}"),
	}, ""
	// A revision stores the sensitive values of each addon by itself.
	for i := range addonsWithSecrets {
		files[fmt.Sprintf("secret-%d.yaml", i)] = fmt.Appendf(nil,
			"apiVersion: v1\nkind: Secret\nmetadata: {name: s%d, namespace: bench}\nstringData: {password: p%[1]d}\n",
			i)
		entries += fmt.Sprintf(", {name: secret-%d, path: secret-%[1]d.yaml}", i)
	}
	withSecrets := strings.Replace(spec, "}]", "}"+entries+"]", 1)
	files["history.yaml"], files["no-history.yaml"] = []byte(withSecrets), []byte(withSecrets+"  history: {limit: 0}\n")
	return writeFiles(dir, files)
}

const addonsWithSecrets = 20

func writeFiles(dir string, files map[string][]byte) error {
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// plainObjects is the workload of those kinds. A trial says how many.
type plainObjects struct{}

func (plainObjects) available() error { return nil }

// needsControllers: they would only take processor time from whichever tool is running.
func (plainObjects) needsControllers() bool { return false }

func (p plainObjects) prepare(ctx context.Context, s *stage, r row, t trial) error {
	// The tools' own records go too.
	paths := []string{
		"/api/v1/namespaces/kube-system/configmaps/clusterctl-inventory", "/api/v1/namespaces/kube-system/secrets",
		"/api/v1/namespaces/clusterctl-system/secrets", "/api/v1/namespaces/" + namespace + "/secrets",
	}
	for _, kind := range kinds {
		paths = append(paths, kind.path)
	}
	if err := s.delete(ctx, paths); err != nil {
		return err
	}
	if err := p.check(ctx, s, trial{}); err != nil || t.objects == 0 {
		return err
	}
	if err := writeWorkload(s.dir, t.objects, 0); err != nil || r.creates {
		return err
	}
	if _, err := s.run(ctx, trial{t.tool, install[t.tool], 0, t.objects}, s.direct); err != nil {
		return err
	}
	if err := writeWorkload(s.dir, t.objects, r.changed); err != nil || !r.upgraded {
		return err
	}
	_, err := s.run(ctx, trial{t.tool, upgrade[t.tool], 0, t.objects}, s.direct)
	return err
}

func (plainObjects) check(ctx context.Context, s *stage, t trial) error {
	total := 0
	for _, kind := range kinds {
		count, err := s.count(ctx, kind.path, "")
		if err != nil {
			return err
		}
		total += count
	}
	if total != t.objects {
		return fmt.Errorf("the server has %d objects, where it should have %d", total, t.objects)
	}
	return nil
}
