package importer

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/clusterctl/clusterctl/model/sources"
)

// A repositoryCase imports the files of an archive. Those under remote/ are in another git repository.
type repositoryCase struct {
	name, files string
	// want has parts of the spec, the written files, the notes or the error. One that starts with ! must be in none.
	want []string
}

func (c repositoryCase) check(t *testing.T, convert func(Workspace, func(string) File) (*Result, error)) {
	t.Run(c.name, func(t *testing.T) {
		var outputs []string
		for _, save := range []func(string) string{
			func(text string) string { return text },
			func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		} {
			disk, packed := fstest.MapFS{}, []byte(nil)
			for _, file := range txtar.Parse([]byte(c.files)).Files {
				data := []byte(save(string(file.Data)))
				if name, isRemote := strings.CutPrefix(file.Name, "remote/"); isRemote {
					packed = sources.AppendEntry(packed, "100644", name, data)
				} else {
					disk[path.Join("repo", file.Name)] = &fstest.MapFile{Data: data}
				}
			}
			in := Workspace{Files: disk, Dir: "repo", Out: "out"}
			in.Fetch = func(_ context.Context, remote sources.Remote) ([]byte, error) {
				if remote.Git == "" || packed == nil {
					return nil, errors.New("the server is down")
				}
				return packed, nil
			}
			result, err := convert(in, func(name string) File { return File{name, disk[path.Join("repo", name)].Data} })
			output := fmt.Sprint(err)
			if err == nil {
				output = string(result.Spec) + strings.Join(append(result.LeftOut, result.Notes...), "\n")
				for _, file := range result.Files {
					output += "\n" + file.Name + ":\n" + string(file.Data)
				}
			}
			outputs = append(outputs, output)
		}
		for _, output := range outputs {
			squeezed := strings.Join(strings.Fields(strings.ReplaceAll(output, "\ufeff", "")), " ")
			for _, want := range c.want {
				if part, isRefused := strings.CutPrefix(want, "!"); strings.Contains(squeezed, part) == isRefused {
					t.Fatalf("want %q in:\n%s", want, output)
				}
			}
		}
	})
}

func document(apiVersion, kind, name, rest string) string {
	namespace, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\n%s\n", apiVersion, kind,
		name, namespace, rest)
}

func configMap(name, data string) string {
	return document("v1", "ConfigMap", name, "data: {"+data+"}")
}

const (
	crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.example.com}, " +
		"spec: {group: example.com, names: {kind: A, plural: as}}}\n"
	chart = "-- chart/Chart.yaml --\n{apiVersion: v2, name: app, version: 1.0.0}\n-- chart/crds/a.yaml --\n" + crd +
		"-- chart/templates/a.yaml --\napiVersion: v1\nkind: Pod\nmetadata: {name: a, labels: {tier: web}}\n" +
		"spec: {containers: [{name: a, image: 'a:1'}]}\n"
)

func TestFlux(t *testing.T) {
	const cluster = "-- cluster/all.yaml --\n"
	k := func(name, spec string) string {
		if !strings.Contains(spec, "sourceRef") {
			spec += ", sourceRef: {kind: GitRepository, name: flux-system}"
		}
		return document(kustomizeGroup+"/v1", "Kustomization", "flux-system/"+name, "spec: {"+spec+"}")
	}
	source := func(kind, name, spec string) string {
		return document("source."+fluxGroups+"/v1", kind, "flux-system/"+name, "spec: {"+spec+"}")
	}
	release := func(name, spec string) string {
		if !strings.Contains(spec, "chart") {
			spec += ", chartRef: {kind: OCIRepository, name: app}"
		}
		return document("helm."+fluxGroups+"/v2", "HelmRelease", "flux-system/"+name, "spec: {"+spec+"}")
	}
	oci := source("OCIRepository", "app", `url: "oci://localhost/charts/app", ref: {tag: 1.0.0}`)
	const ciphertext = "ENC[AES256_GCM,data:aGk=,iv:AAAAAAAAAAAAAAAAAAAA,tag:AAAAAAAAAAAAAAAAAAAAAA==,type:str]"
	for _, c := range []repositoryCase{
		{"a long release name", cluster + oci + release(strings.Repeat("a", 50), "targetNamespace: shop"),
			[]string{"releaseName: shop-" + strings.Repeat("a", 35) + "-"}},
		{"namesakes and a cycle", cluster + oci + release("a", "dependsOn: [{name: b}]") +
			release("b", "dependsOn: [{name: a}, {name: c}]") + k("a", "path: a") + "-- a/a.yaml --\n" +
			configMap("a/a", ""),
			[]string{"name: flux-system-a path: a", "dependsOn: [b]", "b does not wait for a, which waits for it",
				"depends on HelmRelease flux-system/c, which is not in the repository"}},
		{"variables that differ", cluster + configMap("flux-system/one", "A: one, B: b") +
			configMap("flux-system/two", "A: two") +
			k("a", "path: a, postBuild: {substituteFrom: [{kind: ConfigMap, name: one}]}") +
			k("b", "path: b, postBuild: {substituteFrom: [{kind: ConfigMap, name: two}]}") +
			"-- a/a.yaml --\n" + configMap("a/a", `a: "${A}"`) +
			"-- b/b.yaml --\n" + configMap("a/b", `a: "${A} ${B:=default} ${C}"`),
			[]string{"out/vars/flux-system.one.yaml: A: one B: b", `vars: {A: two, B: "", C: ""}`,
				"nothing sets the variable C"}},
		{"a Secret that is only in the cluster", cluster + oci +
			k("a", "path: a, postBuild: {substituteFrom: [{kind: Secret, name: s}]}") + "-- a/a.yaml --\n" +
			release("b", `valuesFrom: [{kind: Secret, name: v, valuesKey: k, targetPath: db.password}], `+
				`values: {db: {password: lost, user: "${USER}"}}`),
			[]string{"{secret: v, key: k, targetPath: db.password}", `db: {user: "${USER}"}`, "--secret-var-file",
				"!vars:"}},
		{"valuesFrom in another namespace", cluster + oci + configMap("flux-system/v", `values.yaml: "a: 1"`) +
			release("a", "targetNamespace: shop, valuesFrom: [{kind: ConfigMap, name: v}, {kind: Secret, name: s}]"),
			[]string{"out/values/a.yaml: a: 1", "suspend: true", "move Secret flux-system/s there"}},
		{"encrypted inline values", cluster + oci + release("a", `values: {a: "`+ciphertext+`"}`),
			[]string{"# FIXME", "suspend: true", "!ENC["}},
		{"credentials", cluster + source("HelmRepository", "r", `url: "https://me:hunter2@localhost/?t=hunter2"`) +
			release("a", "chart: {spec: {chart: a, sourceRef: {kind: HelmRepository, name: r}}}"),
			[]string{"needs credentials", "version: '*'", "!hunter2"}},
		{"a release that a spec cannot have", cluster + oci + release("ok", "timeout: 1m") +
			source("HelmRepository", "r", `url: "s3://bucket"`) + release("far", "kubeConfig: {secretRef: {name: a}}") +
			release("a", "chart: {spec: {chart: a, sourceRef: {kind: HelmRepository, name: r}}}"),
			[]string{"HelmRelease flux-system/a: as an entry it is refused: chart.repository", "name: ok",
				"flux-system/far: it is installed in another cluster"}},
		{"another repository",
			cluster + source("GitRepository", "team", `url: "https://localhost/team", ref: {tag: v1}`) +
				k("team", "path: deploy, sourceRef: {kind: GitRepository, name: team}") + oci +
				"-- remote/deploy/a.yaml --\n" + configMap("a/a", "") + release("db", "timeout: 1m"),
			[]string{"git: {url: 'https://localhost/team', ref: v1} path: deploy exclude: - {kind: HelmRelease}",
				"name: db"}},
		{"a repository that is down", cluster + source("GitRepository", "team", `url: "https://localhost/team"`) +
			k("team", "path: deploy, sourceRef: {kind: GitRepository, name: team}"),
			[]string{"ref: master} kustomize: deploy suspend: true", "the server is down"}},
		{"a prefix that replaces the kustomization's", cluster + k("a", "path: a, namePrefix: new-") +
			"-- a/kustomization.yaml --\nnamePrefix: old-\nresources: [a.yaml]\n-- a/a.yaml --\n" + configMap("a/a",
			""),
			[]string{"loadRestrictions: none", `resources: - "../../../a/a.yaml" namePrefix: new-`}},
		{"ignored files", cluster + k("a", "path: a") + "-- a/.sourceignore --\n*.values.yaml\n" +
			"-- a/x.values.yaml --\nsize: 1\n-- a/b/b.yaml --\n" + configMap("a/b", "") +
			"-- a/c/kustomization.yaml --\nresources: [c.yaml]\n-- a/c/c.yaml --\n" + configMap("a/c", ""),
			[]string{"path: a/b extra: - {kustomize: a/c}"}},
		{"a post-renderer", cluster + release("a", "chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, "+
			"name: flux-system}}}, install: {crds: Skip}, postRenderers: [{kustomize: {images: [{name: a, "+
			"newName: b}], "+
			`patches: [{target: {labelSelector: tier=web}, patch: "{kind: X, metadata: {name: x, labels: {c: d}}}"}, `+
			`{target: {kind: Job}, patch: "[{op: remove, path: /spec}]"}]}}]`) + chart,
			[]string{"exclude: - {kind: CustomResourceDefinition}", "- kind: Pod patch: metadata: labels: {c: d}",
				`path: /spec/containers/0/image, value: "b:1"`, "!Job"}},
		{"a remote base that names a file on disk", cluster + k("a", "path: a") + "-- a/kustomization.yaml --\n" +
			"resources: [../b.yaml, 'https://localhost/a/b.git//c']\n-- b.yaml --\n" + configMap("a/b", "") +
			"-- remote/c/kustomization.yaml --\nconfigMapGenerator: [{name: c, files: [/repo/b.yaml]}]\n",
			[]string{"suspend: true", "is not in or below", "!loadRestrictions"}},
		{"a broken file", cluster + "kind: [", []string{"cluster/all.yaml:1:"}},
	} {
		c.check(t, func(in Workspace, _ func(string) File) (*Result, error) {
			return Flux(t.Context(), "cluster", in, Options{})
		})
	}
}

func TestArgoCD(t *testing.T) {
	const root = "-- root.yaml --\n"
	app := func(spec string) string {
		return root + document(argoGroup+"/v1alpha1", "Application", "argocd/a", "spec: {"+spec+"}")
	}
	const repo, template = `repoURL: "https://localhost/repo"`, `
  template:
    metadata: {name: '%s'}
    spec: {source: {repoURL: "https://localhost", chart: c, targetRevision: '%s'}}`
	set := func(spec, name, version string) string {
		return root + document(argoGroup+"/v1alpha1", "ApplicationSet", "argocd/s",
			"spec:\n  "+spec+fmt.Sprintf(template, name, version))
	}
	for _, c := range []repositoryCase{
		{"a pinned revision",
			app("source: {"+repo+", targetRevision: v1, path: chart, helm: {valueFiles: [../v.yaml]}}") +
				"-- chart/Chart.yaml --\n-- remote/chart/Chart.yaml --\nname: a\n-- remote/v.yaml --\nsize: 1\n",
			[]string{"ref: v1} chart: {path: chart} valuesFiles: [out/values/a.yaml] alwaysInstall: true",
				"was copied"}},
		{"an override in the folder", app("source: {"+repo+", path: chart}") + "-- chart/Chart.yaml --\nname: a\n" +
			"-- chart/.argocd-source.yaml --\nhelm: {parameters: [{name: app, value: $ARGOCD_APP_NAME}]}\n",
			[]string{"out/values/a.yaml: app: a"}},
		{"a registry", app(`source: {repoURL: localhost/charts, chart: c, targetRevision: 1.0.0, helm: ` +
			`{valuesObject: {on: yes}}}`), []string{"repository: 'oci://localhost/charts', name: c", `"true": true`}},
		{"CRDs that come from a second source", app("sources: [{"+repo+", path: crds}, {"+repo+
			", path: chart, helm: {skipCrds: true}}]") + "-- crds/a.yaml --\n" + crd + chart,
			[]string{"exclude: - {kind: CustomResourceDefinition} - name: argocd-a path: crds"}},
		{"no name", root + document(argoGroup+"/v1alpha1", "Application", "argocd/", ""),
			[]string{"root.yaml: Application argocd/: its metadata.name is missing"}},
		{"a plugin", app("source: {" + repo + ", path: a, plugin: {}}"),
			[]string{"argocd/a: a plugin generates its objects"}},
		{"include and exclude", app("source: {"+repo+`, path: a, directory: {recurse: true, exclude: "{x,y}/*"}}`) +
			"-- a/b/b.yaml --\n" + configMap("a/b", "") + "-- a/x/x.yaml --\n" + configMap("a/x", ""),
			[]string{"path: a/b", "!extra"}},
		{"a chart of Applications", app("source: {"+repo+", path: apps}") +
			"-- apps/Chart.yaml --\n{apiVersion: v2, name: apps, version: 1.0.0}\n-- apps/templates/a.yaml --\n" +
			document(argoGroup+"/v1alpha1", "Application", "argocd/{{ .Release.Name }}-child",
				"spec: {source: {"+repo+", path: b}}") + "-- b/b.yaml --\n" + configMap("a/b", ""),
			[]string{"manifests: - name: a-child path: b", "argocd/a needs no entry"}},
		{"a matrix", set("goTemplate: true\n  generators: [{matrix: {generators: [{list: {elements: [{env: prod}]}}, "+
			"{git: {"+repo+", files: [{path: 'apps/**/{{ .env }}.yaml'}]}}]}}]", "{{ .path.basename | lower }}",
			"{{ .chart.version }}") +
			"-- apps/Shop/prod.yaml --\nchart: {version: 2.0.0}\n-- apps/db/test.yaml --\n{}\n" +
			"-- remote/apps/Shop/prod.yaml --\nchart: {version: 2.0.0}\n",
			[]string{"name: shop", "version: 2.0.0", "!name: db"}},
		{"a merge with a selector",
			set("generators: [{selector: {matchLabels: {use: 'yes'}}, merge: {mergeKeys: [id], "+
				"generators: [{list: {elements: [{id: a, v: 1.0.0, use: 'yes'}, {id: b, v: 1.0.0}]}}, "+
				"{list: {elements: [{id: a, v: 3.0.0}, {id: z}]}}]}}]", "x-{{id}}", "{{ v }}"),
			[]string{"name: x-a", "version: 3.0.0", "!x-b", "!x-z"}},
		{"the environment", set("goTemplate: true\n  generators: [{list: {elements: [{}]}}]", `{{ env "HOME" }}`, "1"),
			[]string{"one of its templates cannot be filled in"}},
		{"a generator that needs Argo CD", set("generators: [{clusters: {}}]", "a", "1"),
			[]string{"only Argo CD can run its clusters generator: import its Applications from the cluster"}},
	} {
		c.check(t, func(in Workspace, read func(string) File) (*Result, error) {
			return ArgoCD(t.Context(), ArgoCDInput{Files: []File{read("root.yaml")}}, in, Options{})
		})
	}
}

func TestHelmfile(t *testing.T) {
	const start = "-- helmfile.yaml --\nrepositories: [{name: r, url: localhost/charts, oci: true, " +
		"password: hunter2}]\n"
	for _, c := range []repositoryCase{
		{"a lock file", start + "releases: [{name: a, chart: r/app, version: ~1.2}]\n" +
			"-- helmfile.lock --\ndependencies: [{name: app, version: 2.0.0}, {name: app, version: 1.2.3}]\n",
			[]string{"{repository: 'oci://localhost/charts', name: app, version: 1.2.3}", "!hunter2"}},
		{"other sources", start + "releases:\n- {name: a, chart: 'git::https://localhost/r.git@charts/a?ref=v1'}\n" +
			"- {name: b, chart: ./plain}\n- {name: c, chart: unknown/c}\n-- plain/kustomization.yaml --\n",
			[]string{"git: {url: 'https://localhost/r.git', ref: v1} chart: {path: charts/a}", "kustomize: plain",
				"release c: neither the helmfile nor Helm knows the repository unknown"}},
		{"contexts",
			start + "releases: [{name: a, chart: r/a, kubeContext: one}, {name: b, chart: r/a, kubeContext: two}]",
			[]string{"context: one", "release b: it is for another kubeContext: import it with --context two"}},
		{"a value that helmfile looks up", start + "releases: [{name: a, chart: r/a, values: [{a: 'ref+vault://a'}]}]",
			[]string{"suspend: true"}},
		{"a template in a path", start + "releases: [{name: a, chart: r/a, values: ['{{ .Release.Name }}.yaml']}]",
			[]string{"helmfile.yaml:2: releases[0].values[0] is a template: import the output of `helmfile"}},
		{"a cycle", start + "helmfiles: [helmfile.yaml]", []string{"helmfile.yaml includes itself"}},
	} {
		c.check(t, func(in Workspace, read func(string) File) (*Result, error) {
			return Helmfile(t.Context(), HelmfileInput{File: read("helmfile.yaml"), Dir: "."}, in, Options{})
		})
	}
}
