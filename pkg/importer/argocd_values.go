package importer

import (
	"errors"
	"os"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
)

// setValues keeps Argo CD's order: valueFiles, then values, then parameters.
func (a *argoCD) setValues(e *manifest, app application, s argoSource) {
	helm := s.get("helm")
	expand := func(text string) string {
		return os.Expand(text, func(name string) string {
			known, found := map[string]string{
				"$": "$", "ARGOCD_APP_NAME": app.name, "ARGOCD_APP_NAMESPACE": e.Namespace,
				"ARGOCD_APP_SOURCE_PATH":            s.get("path").text(),
				"ARGOCD_APP_PROJECT_NAME":           app.spec.get("project").text(),
				"ARGOCD_APP_SOURCE_TARGET_REVISION": s.get("targetRevision").text(),
				"ARGOCD_APP_SOURCE_REPO_URL":        withoutCredentials(s.get("repoURL").text()),
			}[name]
			if !found && (strings.HasPrefix(name, "ARGOCD_") || strings.HasPrefix(name, "KUBE_")) {
				e.fix("its values use $%s, which only Argo CD knows: write the value", name)
			}
			return known
		})
	}
	isOptional := helm.get("ignoreMissingValueFiles").truth(false)
	for i, item := range helm.get("valueFiles").items() {
		at, found := a.locateFile(app, s, item.text(), expand)
		switch {
		case !found && i == 0 && item.text() == "values.yaml":
		case !found:
			e.fix("check the values file %s in, and add it to valuesFiles", withoutCredentials(item.text()))
		case i == 0 && at.tree == s.tree && at.dir == at.tree.Join(s.dir, "values.yaml"):
		case strings.ContainsAny(at.dir, "*?["):
			for _, file := range at.tree.Glob(at.dir) {
				a.addValuesFile(e, at.tree, file)
			}
		case at.tree.Exists(at.dir) || !isOptional || at.unread != nil:
			a.addValuesFile(e, at.tree, at.dir)
		}
	}
	values := helm.get("valuesObject").mapping()
	if text := helm.get("values").verbatim(); values == nil && strings.TrimSpace(text) != "" {
		e.include(a.write(e, []byte(text)), []byte(text))
	}
	var plain, others []assignment
	for _, item := range helm.get("parameters").items() {
		text := expand(item.get("value").verbatim())
		if !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, "}") {
			text = strings.ReplaceAll(strings.ReplaceAll(text, `\,`, ","), ",", `\,`)
		}
		if text = item.get("name").text() + "=" + text; item.get("forceString").truth(false) {
			others = append(others, assignment{item, text, strvals.ParseIntoString})
		} else {
			plain = append(plain, assignment{item, text, strvals.ParseInto})
		}
	}
	for _, item := range helm.get("fileParameters").items() {
		content, err := []byte(nil), errors.New("it is in the chart's archive")
		if at, found := a.locateFile(app, s, item.get("path").text(), expand); found {
			content, err = at.tree.Read(at.dir)
		}
		if others = append(others, assignment{item, item.get("name").text() + "=-", setFile(content)}); err != nil {
			e.fix("write the content of %s into the values: %v", item.get("path").text(), err)
		}
		a.remark(item, "the content of %s was copied into the values", item.get("path").text())
	}
	a.addAssignments(e, values, append(plain, others...))
}

// locateFile finds a file beside a chart or, if its path starts with $NAME/, in the source with that ref.
func (a *argoCD) locateFile(
	app application, s argoSource, written string, expand func(string) string,
) (_ location, found bool) {
	first, rest, _ := strings.Cut(written, "/")
	for _, other := range app.sources {
		if "$"+other.get("ref").text() == first {
			rest = expand(rest)
			return a.locate(other.get("repoURL").text(), other.get("targetRevision").text(), rest, rest), true
		}
	}
	if s.tree == nil || strings.Contains(written, "://") {
		return location{}, false
	}
	at := s.location
	if written = expand(written); !path.IsAbs(written) {
		written = path.Join(s.tree.Rel(s.top, s.dir), written)
	}
	at.dir = s.tree.Inside(s.top, written)
	return at, true
}
