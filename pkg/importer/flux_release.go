package importer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// helmRelease is one of Flux's. Its object still has the references to variables.
type helmRelease struct {
	applied
	spec  value
	entry *manifest
}

func (x *flux) addRelease(r *helmRelease) {
	r.spec = x.specIn(r.applied)
	spec, target := r.spec, r.spec.get("targetNamespace").text()
	if spec.get("kubeConfig").exists() {
		x.skip(spec, r.String(), "it is installed in another cluster")
		return
	}
	e := x.add(&manifest{subject: r.String(), from: spec, Namespace: cmp.Or(target, r.namespace)}, r.name, r.namespace)
	err := x.setChart(e, r)
	if err == nil && slices.Contains([]string{"flux-operator", "flux-instance", "flux2", "flux2-sync"}, e.Chart.Name) {
		err = fmt.Errorf("its chart %s installs Flux itself", e.Chart.Name)
	}
	if err != nil {
		x.remove(e)
		x.skip(spec, r.String(), "%v", err)
		return
	}
	r.entry = e
	e.setRelease(releaseName(cmp.Or(spec.get("releaseName").text(), strings.TrimPrefix(target+"-"+r.name, "-"))))
	contents := x.setValues(e, r)
	if !isExempt(r.object) {
		x.setVariables(e, r.by, append(contents, nested.Value(r.Content, "spec", "postRenderers")), false)
	}

	install, upgrade := spec.get("install"), spec.get("upgrade")
	e.CreateNamespace = install.get("createNamespace").truth(false)
	e.Timeout = cmp.Or(upgrade.get("timeout").text(), install.get("timeout").text(), spec.get("timeout").text())
	either := func(key string) bool {
		return slices.Contains([]bool{install.get(key).truth(false), upgrade.get(key).truth(false)}, true)
	}
	if either("disableWait") {
		e.Wait = new(false)
	}
	if install.peek("disableHooks").isSet() && upgrade.peek("disableHooks").isSet() && either("disableHooks") {
		e.Hooks = new(false)
	}
	if spec.get("suspend").truth(false) {
		e.Suspend = true
		x.remark(spec, suspendedNote)
	}
	x.postRender(e, r)
	spec.ignore("interval", "dependsOn", "storageNamespace", "maxHistory", "persistentClient")
	upgrade.ignore("crds")
	for _, action := range []value{install, upgrade} {
		const advice = "see `update --rollback-on-failure`"
		x.omit(action.get("remediation"), advice)
		x.omit(action.get("strategy"), advice)
	}
	if !spec.get("test", "enable").truth(false) {
		spec.ignore("test")
	} else {
		x.omit(spec.get("test"), "no test hooks are run")
	}
	x.omit(spec.get("driftDetection", "ignore"), "drift is always put back")
	x.omit(spec.get("serviceAccountName"), "clusterctl applies it with your own credentials")
	x.omitRest(spec, install, upgrade)
}

// releaseName shortens a name as Flux does.
func releaseName(name string) string {
	const longest, kept = 53, 40
	if len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s-%x", name[:kept], sha256.Sum256([]byte(name)))[:longest]
}

func (x *flux) setChart(e *manifest, r *helmRelease) error {
	chart, namespace := r.spec.get("chart", "spec"), r.namespace
	if ref := r.spec.get("chartRef"); ref.get("kind").text() == "ExternalArtifact" {
		return x.setChartFolder(e, ref, namespace, ".", value{c: x.conversion})
	} else if ref.exists() {
		source, name, found := x.find(ref, namespace)
		if !found {
			return fmt.Errorf("its source %s is not in the repository", name)
		}
		if chart, namespace = x.specIn(source), source.namespace; source.kind == "OCIRepository" {
			x.setRepository(e, chart, "", x.ociVersion(chart.get("ref")))
			return nil
		}
	}
	ref := chart.get("sourceRef")
	chart.ignore("interval", "reconcileStrategy", "chart", "version", "ignoreMissingValuesFiles")
	defer x.omitRest(chart)
	if ref.get("kind").text() != "HelmRepository" {
		return x.setChartFolder(e, ref, namespace, chart.get("chart").text(), chart)
	}
	source, name, found := x.find(ref, namespace)
	if !found {
		return fmt.Errorf("its source %s is not in the repository", name)
	}
	x.setRepository(e, x.specIn(source), chart.get("chart").text(), chart.get("version").text())
	if files := chart.get("valuesFiles").texts(); slices.ContainsFunc(files, func(file string) bool {
		return file != "values.yaml"
	}) {
		e.fix("copy %s out of the chart, and put it first in valuesFiles", strings.Join(files, " and "))
	}
	return nil
}

func (x *flux) setRepository(e *manifest, source value, name, version string) {
	x.useChart(e, source.get("url").text(), name, version)
	if source.get("secretRef").exists() || cmp.Or(source.get("provider").text(), "generic") != "generic" {
		x.remark(source, credentialsNote)
	}
	x.omit(source.get("verify"), "clusterctl checks the digest in its lock file, and no signature")
	source.ignore("interval", "timeout", "type", "layerSelector", "ref")
	x.omitRest(source)
}

func (x *flux) ociVersion(ref value) string {
	tag, digest := strings.ReplaceAll(ref.get("tag").text(), "_", "+"), ref.get("digest").text()
	x.omit(ref.get("semverFilter"), "")
	if _, err := semver.NewVersion(tag); err != nil {
		tag = ""
	}
	if digest != "" {
		return strings.TrimPrefix(tag+"@"+digest, "@")
	}
	return cmp.Or(ref.get("semver").text(), tag)
}

func (x *flux) setChartFolder(e *manifest, ref value, namespace, written string, chart value) error {
	at, err := x.locate(ref, namespace, written)
	if err != nil {
		return err
	}
	if at.unread == nil && !at.tree.Exists(at.dir) {
		return missingFolder(at.dir, at.top)
	}
	e.Chart = &chartRef{Path: at.dir}
	e.useTree(at.tree)
	for _, written := range chart.get("valuesFiles").texts() {
		file := at.tree.Inside(at.top, written)
		if file != at.tree.Join(at.dir, "values.yaml") &&
			(at.tree.Exists(file) || !chart.get("ignoreMissingValuesFiles").truth(false)) {
			x.addValuesFile(e, at.tree, file)
		}
	}
	return nil
}

// setValues carries over valuesFrom and values. It returns what of them may refer to variables.
func (x *flux) setValues(e *manifest, r *helmRelease) (contents []any) {
	r.spec.ignore("values")
	values := nested.AsMap(nested.Copy(nested.Map(r.Content, "spec", "values"), true))
	if tree.Encrypted(values) {
		values = nil
		e.fix("its values are encrypted inside the HelmRelease: encrypt them as a file of their own, and add that " +
			"to valuesFiles")
	}
	for _, item := range r.spec.get("valuesFrom").items() {
		ref := valueRef{Key: item.get("valuesKey").text(), TargetPath: item.get("targetPath").text(),
			Optional: item.get("optional").truth(false)}
		source, name, _ := x.find(item, r.namespace)
		x.omitRest(item)
		text, found := dataOf(source.object)[cmp.Or(ref.Key, "values.yaml")]
		// Files come before valuesFrom, so they can stand in only for its first items.
		if found && len(e.ValuesFrom) == 0 && ref.TargetPath == "" && x.useFileOf(e, r, source, text) {
			contents = append(contents, text)
			continue
		}
		if ref.ConfigMap = item.get("name").text(); item.get("kind").text() == "Secret" {
			ref.ConfigMap, ref.Secret = "", ref.ConfigMap
		}
		if e.ValuesFrom = append(e.ValuesFrom, ref); r.namespace != e.Namespace {
			e.fix("valuesFrom reads the namespace %s: move %s there", e.Namespace, name)
		}
		// In Flux such a value wins over an inline one, unless it is at the top.
		if keys := strings.Split(ref.TargetPath, "."); len(keys) > 1 {
			delete(nested.Map(values, keys[:len(keys)-1]...), keys[len(keys)-1])
		}
	}
	if len(e.ValuesFrom) > 0 {
		e.Values = values // Only inline values win over valuesFrom.
	} else {
		x.addValues(e, values)
	}
	return append(contents, values)
}

// useFileOf takes values from the file that a generator has made a ConfigMap or Secret of, if that is the same.
func (x *flux) useFileOf(e *manifest, r *helmRelease, source applied, text string) bool {
	substituted := source.by.scope.isOn && source.kind == "ConfigMap" && !isExempt(source.object)
	if (strings.Contains(text, "$") || tree.Encrypted(text)) &&
		(substituted != (r.by.scope.isOn && !isExempt(r.object)) || substituted && source.by != r.by) {
		return false
	}
	if file := source.by.folder.inputs[text]; file != "" && source.by.folder.tree.Exists(file) {
		x.addValuesFile(e, source.by.folder.tree, file)
		return true
	}
	if r.namespace == e.Namespace || tree.Encrypted(source.Content) || source.kind == "Secret" {
		return false
	}
	x.remark(r.spec, "the values of %s were copied, since valuesFrom reads only the release's namespace", source.object)
	e.include(x.write(e, []byte(text)), []byte(text))
	return true
}

func (x *flux) postRender(e *manifest, r *helmRelease) {
	p, install := x.postRenderer(e), r.spec.get("install")
	if install.get("skipCRDs").truth(false) {
		x.skipCRDs(p, install.get("skipCRDs"))
	} else if install.get("crds").text() == "Skip" {
		x.skipCRDs(p, install.get("crds"))
	}
	written := nested.Maps(r.Content, "spec", "postRenderers")
	for i, item := range r.spec.get("postRenderers").items() {
		kustomize := item.get("kustomize")
		for j, at := range kustomize.get("patches").items() {
			edit := at.mapping()
			// The entry replaces the variables in the patch itself.
			edit["patch"] = nested.Maps(written[i], "kustomize", "patches")[j]["patch"]
			p.patch(at, edit)
		}
		if images := kustomize.get("images"); images.isSet() {
			p.images(images, nested.Maps(kustomize.mapping(), "images"))
			x.remark(images,
				"the images of a post-renderer became patches, which keep their tags when the chart changes")
		}
		for _, key := range []string{"patchesStrategicMerge", "patchesJson6902"} {
			for _, at := range kustomize.get(key).items() {
				if edit := at.mapping(); edit["target"] != nil {
					p.patch(at, edit)
				} else {
					p.patch(at, map[string]any{"patch": edit})
				}
			}
		}
	}
	if common := r.spec.get("commonMetadata"); common.isSet() {
		objects, err := p.objects()
		if addMetadata(e, objects, func(object) bool { return true }, common.mapping(), false); err != nil {
			x.omit(common, "the chart could not be read")
		}
	}
}
