package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	wideFolder = "wide"
	wideHead   = "apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: wide.example.com}\nspec:\n" +
		"  kubernetes: {version: \"1.34\"}\n  manifests:\n"
)

// wideInputs each write cluster.yaml and changed.yaml, which differ in one addon.
var wideInputs = []struct {
	title, addon string
	write        func(context.Context, *stage) error
}{
	{"1 chart", "redis-0", func(_ context.Context, s *stage) error { return writeCopies(s, 1, "redis") }},
	{"400 charts", "redis-0", func(_ context.Context, s *stage) error {
		return writeCopies(s, 50, "redis", "nats", "prometheus-pushgateway", "alertmanager", "postgresql",
			"prometheus-statsd-exporter", "haproxy", "valkey")
	}},
	{"a chart of 5,000 objects", "large", writeLargeChart},
	{"100 encrypted files", "s0", writeEncrypted},
}

// writeSpecs adds a field to one of the entries for changed.yaml.
func writeSpecs(s *stage, entries, addon, field string, files map[string][]byte) error {
	start := "{name: " + addon + ", "
	files["cluster.yaml"] = []byte(wideHead + entries)
	files["changed.yaml"] = []byte(wideHead + strings.Replace(entries, start, start+field+", ", 1))
	dir := filepath.Join(s.dir, wideFolder)
	return errors.Join(os.MkdirAll(filepath.Join(dir, "chart", "templates"), 0o700), writeFiles(dir, files))
}

// writeCopies installs some of the forty charts several times, each in its own namespace.
func writeCopies(s *stage, copies int, charts ...string) error {
	var entries strings.Builder
	for _, chart := range charts {
		found, _ := filepath.Glob(filepath.Join(s.dir, "platform", "charts", chart+"-[0-9]*.tgz"))
		if len(found) != 1 {
			return fmt.Errorf("the forty charts do not have one archive of %s", chart)
		}
		for i := range copies {
			fmt.Fprintf(&entries, "    - {name: %s-%d, namespace: %[1]s-%[2]d, createNamespace: true, "+
				"chart: {path: ../platform/charts/%s}}\n", chart, i, filepath.Base(found[0]))
		}
	}
	return writeSpecs(s, entries.String(), "redis-0", "values: "+changedValues, map[string][]byte{})
}

// writeLargeChart has all objects in one template, and twenty generated passwords.
func writeLargeChart(_ context.Context, s *stage) error {
	template := "{{ range $i := until 1250 }}\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: NAME}\n" +
		"stringData: {password: {{ if lt $i 20 }}{{ randAlphaNum 16 | quote }}{{ else }}fixed{{ end }}}\n"
	for _, kind := range kinds {
		if !strings.HasSuffix(kind.path, "/services") { // The server takes long to give thousands their addresses.
			template += "---" + kind.manifest
		}
	}
	template = strings.NewReplacer("NAME", "app-{{ $i }}",
		"VALUE", "{{ if $i }}info{{ else }}{{ $.Values.level }}{{ end }}").Replace(template) + "{{ end }}"
	return writeSpecs(s, "    - {name: large, namespace: "+namespace+", chart: {path: chart}}\n", "large",
		"values: {level: debug}", map[string][]byte{
			"chart/Chart.yaml":  []byte("{apiVersion: v2, name: large, version: 1.0.0}"),
			"chart/values.yaml": []byte("level: info"), "chart/templates/all.yaml": []byte(template),
		})
}

func writeEncrypted(ctx context.Context, s *stage) error {
	key := filepath.Join(s.dir, "key")
	made, err := exec.CommandContext(ctx, "age-keygen", "-o", key).CombinedOutput()
	if err != nil {
		return fmt.Errorf("age-keygen: %w", err)
	}
	s.env = append(s.env, "SOPS_AGE_KEY_FILE="+key)
	var entries strings.Builder
	files := map[string][]byte{}
	for i := range 100 {
		sops := exec.CommandContext(ctx, "sops", "--encrypt", "--age", regexp.MustCompile(`age1\w+`).FindString(
			string(made)), "--encrypted-regex", "^stringData$", "--input-type", "yaml", "--output-type", "yaml",
			"/dev/stdin")
		sops.Stdin = strings.NewReader(fmt.Sprintf(
			"{apiVersion: v1, kind: Secret, metadata: {name: s%d}, stringData: {password: hush-%[1]d}}", i))
		if files[fmt.Sprintf("s%d.yaml", i)], err = sops.Output(); err != nil {
			return fmt.Errorf("sops: %w", err)
		}
		fmt.Fprintf(&entries, "    - {name: s%d, path: s%[1]d.yaml}\n", i)
	}
	return writeSpecs(s, entries.String(), "s0", "patches: [{kind: Secret, patch: {stringData: {more: text}}}]", files)
}

// writePlatformFleets writes a fleet for each of cluster.yaml and changed.yaml, with fleet- before its name.
func writePlatformFleets(dir string, contexts []string) error {
	dir, files := filepath.Join(dir, "platform"), map[string][]byte{}
	for _, name := range []string{"cluster.yaml", "changed.yaml"} {
		spec, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		spec = bytes.Replace(spec, []byte("platform.example.com"), []byte(`"${vars.env}.example.com"`), 1)
		files["member-"+name] = bytes.Replace(spec, []byte("kubernetes: {"),
			[]byte(`kubernetes: {context: "${vars.env}", `), 1)
		files["fleet-"+name] = fleetOf("member-"+name, contexts)
	}
	return writeFiles(dir, files)
}
