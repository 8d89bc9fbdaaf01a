package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// helmfileRelease is a release that has an entry.
type helmfileRelease struct {
	value
	name  string
	entry *manifest
}

func (h *helmfile) addRelease(s state, release value) {
	for _, key := range []string{"inherit", "valuesTemplate", "setTemplate", "installedTemplate"} {
		if release.get(key).exists() && !s.isBuilt {
			release.get(key).fail("is for helmfile to resolve: %s", buildAdvice)
		}
	}
	setting := func(key string) value { return release.get(key).or(s.get("helmDefaults", key)) }
	name, namespace := release.get("name").text(), cmp.Or(s.get("namespace").text(), release.get("namespace").text())
	if name == "" {
		release.fail("has no name")
		return
	}
	subject := subjectOf("release", namespace, name)
	if reason := h.reasonToSkip(s, release,
		cmp.Or(s.get("kubeContext").text(), setting("kubeContext").text())); reason != "" {
		h.skip(release, subject, "%s", reason)
		return
	}
	e := h.add(&manifest{subject: subject, from: release, Namespace: cmp.Or(namespace, "default")}, name, namespace)
	if err := h.setChart(e, s, release, setting("devel").truth(false)); err != nil {
		h.remove(e)
		h.skip(release, subject, "%v", err)
		return
	}
	h.releases = append(h.releases, &helmfileRelease{release, name, e})
	if namespace == "" {
		h.remark(release,
			"a release without a namespace is put in default: correct that if your kubeconfig has another")
	}
	e.CreateNamespace = setting("createNamespace").truth(true) && !slices.Contains([]string{
		"default", "kube-system",
	}, e.Namespace)
	if seconds := setting("timeout").number(); seconds > 0 {
		e.Timeout = duration(seconds)
	}
	if setting("wait"); !release.get("wait").truth(true) {
		e.Wait = new(false)
	}
	labels := s.peek("commonLabels").under(release.get("labels"))
	for _, key := range slices.Sorted(slices.Values(labels.mapKeys())) {
		if key != "name" && key != "namespace" && key != "chart" {
			tag := regexp.MustCompile(`[^\w.-]+`).ReplaceAllString(key+"-"+labels.get(key).verbatim(), "-")
			e.Tags = append(e.Tags, strings.Trim(tag[:min(len(tag), 63)], "-_."))
		}
	}
	if e.Chart != nil {
		e.setRelease(name)
		h.setValues(e, s, release)
	}
	h.setPatches(e, s, release)
	for _, key := range []string{"dependencies", "transformers", "postRenderer", "forceNamespace"} {
		if setting(key).isSet() {
			e.fix("helmfile changes its objects through %s: do the same with extra or patches", key)
		}
	}
	h.omit(release.get("hooks"), hooksReason)
	h.omit(setting("atomic"), "see `update --rollback-on-failure`")
	for _, key := range []string{"waitForJobs", "skipDeps", "skipRefresh", "historyMax", "disableValidation",
		"disableValidationOnInstall", "disableOpenAPIValidation"} {
		setting(key)
		release.ignore(key)
		s.peek("helmDefaults").ignore(key)
	}
	release.ignore("needs", "missingFileHandler")
	s.peek("helmDefaults").ignore("wait", "timeout", "createNamespace", "devel", "kubeContext", "atomic")
	h.omitRest(release)
}

func duration(seconds int) string {
	if seconds%60 == 0 {
		return fmt.Sprintf("%dm", seconds/60)
	}
	return fmt.Sprintf("%ds", seconds)
}

func (h *helmfile) reasonToSkip(s state, release value, kubeContext string) string {
	if !release.get("installed").truth(true) {
		return "it has installed: false"
	}
	if condition := release.get("condition").text(); condition != "" &&
		nested.Value(h.environment(s), strings.Split(condition, ".")...) != true {
		return "its condition " + condition + " is not true"
	}
	if !h.chosen {
		h.kubeContext, h.chosen = kubeContext, true
	}
	if kubeContext != h.kubeContext && (kubeContext != "" || h.in.Context == "") {
		return fmt.Sprintf("it is for another kubeContext: import it with --context %s", cmp.Or(kubeContext, "NAME"))
	}
	return ""
}

func allows(constraint, version string) bool {
	wanted, err := semver.NewConstraint(cmp.Or(constraint, "*"))
	parsed, versionErr := semver.NewVersion(version)
	return err == nil && versionErr == nil && wanted.Check(parsed)
}

func (h *helmfile) setChart(e *manifest, s state, release value, devel bool) error {
	written, version := release.get("chart").or(release.get("directory")).text(), release.get("version").text()
	if version == "" && devel {
		version = ">=0.0.0-0"
	}
	alias, name, _ := strings.Cut(written, "/")
	repository, local := h.repository(s, alias), h.disk.Join(s.dir, written)
	match := regexp.MustCompile(`^git::(\w+://[^/]*/[^@?]*?)(?:@|//)([^?]*)(?:\?(.*))?$`).FindStringSubmatch(written)
	switch plain, isPlain := plainFolder(h.disk, local); {
	case written == "":
		return errors.New("it names no chart")
	case strings.HasPrefix(written, "oci://"):
		parts := regexp.MustCompile(`^(.*)/([^/:@]*)(?:[:@](.*))?$`).FindStringSubmatch(strings.TrimRight(written, "/"))
		if parts == nil {
			return errors.New("its chart is not a valid address in a registry")
		}
		h.useChart(e, parts[1], parts[2],
			h.lockedVersion(s, chartRef{Name: parts[2], Version: cmp.Or(parts[3], version)}))
	case match != nil:
		query, _ := url.ParseQuery(match[3]) // What cannot be read there names no ref.
		e.Git = &gitRef{withoutCredentials(match[1]), query.Get("ref")}
		e.Chart = &chartRef{Path: cmp.Or(strings.Trim(match[2], "/"), ".")}
	case strings.Contains(written, "://"):
		return errors.New("its chart is a download: check the archive in, and give it as chart.path")
	case repository != "" && name != "":
		h.useChart(e, repository, name, h.lockedVersion(s, chartRef{Name: name, Version: version}))
	case isPlain:
		if e.Own = plain; release.peek("values").isSet() {
			e.fix("helmfile edits this folder by the release's values: do the same in a kustomization")
		}
	case h.disk.Exists(local) || alias == "." || alias == "..":
		e.Chart = &chartRef{Path: local}
	default:
		return fmt.Errorf("neither the helmfile nor Helm knows the repository %s: add it with `helm repo add`", alias)
	}
	return nil
}

// repository returns the address that a name stands for, or "".
func (h *helmfile) repository(s state, name string) string {
	for _, repository := range s.repositories {
		if repository.get("name").text() != name {
			continue
		}
		address := repository.get("url").text()
		if repository.get("oci").truth(false) {
			address = "oci://" + strings.TrimPrefix(address, "oci://")
		}
		if repository.get("username").exists() || repository.get("password").exists() {
			h.remark(repository, credentialsNote)
		}
		repository.ignore("username", "password")
		h.omitRest(repository)
		return address
	}
	for _, known := range h.in.Repositories {
		if known.Name == name {
			return known.URL
		}
	}
	return ""
}

// setValues keeps helmfile's order: values, secrets, and then set.
func (h *helmfile) setValues(e *manifest, s state, release value) {
	for _, key := range []string{"values", "secrets"} {
		for _, item := range release.get(key).items() {
			if !item.is(yaml.MappingNode) {
				h.addFiles(e, s, release, item)
				continue
			}
			values, origin := item.mapping(), ""
			if s.isBuilt && len(values) > 0 {
				origin = h.origin(s, values)
			}
			switch {
			case origin != "":
				h.addValuesFile(e, h.disk, origin)
			case sops.IsValue(nested.String(values, "sops", "mac")):
				e.fix("the file of %s was not found: add it to valuesFiles, or import again with --root", item.path)
			default:
				h.addValues(e, values)
			}
		}
	}
	escape := strings.NewReplacer(",", `\,`, "{", `\{`, "}", `\}`)
	var assignments []assignment
	for _, key := range []string{"set", "setString"} {
		for _, item := range release.get(key).items() {
			a := assignment{item, escape.Replace(item.get("name").text()) + "=", strvals.ParseInto}
			if key == "setString" {
				a.parse = strvals.ParseIntoString
			}
			var texts []string
			for _, text := range item.get("values").items() {
				texts = append(texts, escape.Replace(text.verbatim()))
			}
			switch text, file := item.get("value").verbatim(), item.get("file").text(); {
			case text != "":
				a.text += escape.Replace(text)
			case file != "":
				content, err := h.disk.Read(h.disk.Join(s.dir, file))
				if a.text, a.parse = a.text+"-", setFile(content); err != nil {
					item.fail("%v", err)
				}
				h.remark(item, "the content of %s was copied into the values", file)
			case texts != nil:
				a.text += "{" + strings.Join(texts, ",") + "}"
			default:
				continue // Helmfile passes nothing for an empty value.
			}
			assignments = append(assignments, a)
		}
	}
	h.addAssignments(e, nil, assignments)
	hasReference := false
	nested.Each(e.merged, func(text string) {
		hasReference = hasReference || regexp.MustCompile(`ref\+\w+://`).MatchString(text)
	})
	if hasReference {
		e.fix("its values have ref+ addresses, which only helmfile looks up: put the values in an encrypted file, " +
			"or use valuesFrom")
	}
}

func (h *helmfile) addFiles(e *manifest, s state, release, item value) {
	pattern := h.disk.Join(s.dir, item.text())
	files := h.disk.Glob(pattern)
	handler := release.get("missingFileHandler").or(s.get("missingFileHandler")).text()
	switch {
	case len(files) > 0:
	case strings.Contains(item.text(), "://"):
		e.fix("%s is remote: check the file in, and add it to valuesFiles", item.path)
	case handler != "" && !strings.EqualFold(handler, "error"):
		h.remark(item, "values files that do not exist are left out, as missingFileHandler allows")
	default:
		files = []string{pattern}
	}
	for _, file := range files {
		if data, _ := h.disk.Read(file); strings.HasSuffix(file, ".gotmpl") && bytes.Contains(data, []byte("{{")) {
			item.fail("%s is a template: %s", file, buildAdvice)
		}
		h.addValuesFile(e, h.disk, file)
	}
}

func (h *helmfile) setPatches(e *manifest, s state, release value) {
	p := h.postRenderer(e)
	for _, key := range []string{"strategicMergePatches", "jsonPatches"} {
		for _, item := range release.get(key).items() {
			documents := []tree.Object{{Content: nested.AsMap(item.content())}}
			if !item.is(yaml.MappingNode) {
				var err error
				documents, err = h.disk.Documents(h.disk.Join(s.dir, item.text()))
				if err != nil || strings.HasSuffix(item.text(), ".gotmpl") {
					e.fix("%s cannot be read as a plain patch: write it under patches", item.path)
					continue
				}
			}
			for _, document := range documents {
				if key == "jsonPatches" {
					p.patch(item, document.Content)
				} else {
					p.patch(item, map[string]any{"patch": document.Content})
				}
			}
		}
	}
}

// linkReleases carries over needs, whose items are [[CONTEXT/]NAMESPACE/]NAME.
func (h *helmfile) linkReleases() {
	byName := map[string]*manifest{}
	for _, r := range h.releases {
		byName[r.entry.Namespace+"/"+r.name] = r.entry
	}
	for _, r := range h.releases {
		for _, need := range r.get("needs").texts() {
			parts := append([]string{r.entry.Namespace}, strings.Split(need, "/")...)
			parts = parts[len(parts)-2:]
			if other := byName[cmp.Or(parts[0], "default")+"/"+parts[1]]; other != nil {
				r.entry.needs = append(r.entry.needs, other)
			} else {
				h.remark(r.value, "%s needs %s, which has no entry", r.entry.subject, need)
			}
		}
	}
}
