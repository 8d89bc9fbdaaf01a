package model

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// sensitiveTexts returns the texts of a values file that differ from those in its masked copy.
func sensitiveTexts(plain, masked []byte) (texts []string) {
	if bytes.Equal(plain, masked) {
		return nil
	}
	var both values
	_ = both.merge(plain, masked) // The caller reports what is wrong with them.
	public := map[string]bool{"": true}
	nested.Each(both.masked, func(text string) { public[text] = true })
	nested.Each(both.plain, func(text string) {
		if !public[text] {
			texts = append(texts, text)
		}
	})
	return texts
}

// checkNames refuses a chart that puts a sensitive variable into the name or the namespace of an object, which every
// plan shows. A name may hold the same text by chance, and then it does so with stand-ins too.
func (e *entry) checkNames(ctx context.Context) {
	var suspects []*kube.Manifest
	for _, m := range e.manifests {
		if slices.ContainsFunc(e.sensitiveTexts, func(text string) bool {
			return strings.Contains(m.Object.GetName()+" "+m.Object.GetNamespace(), strings.ToLower(text))
		}) && !slices.ContainsFunc(e.extra, func(extra *kube.Manifest) bool { return extra.Source == m.Source }) {
			suspects = append(suspects, m)
		}
	}
	if len(suspects) == 0 || e.err != nil {
		return
	}
	r := e.release
	files, err := r.Chart.Render(ctx, chart.Input{Release: r.Name, Namespace: r.Namespace, Values: r.StandIns,
		Revision: 1, Install: true, KubeVersion: fmt.Sprintf("v1.%d.0", r.Minor),
		Enter: func(string) {}, Leave: func() {}})
	if err != nil {
		return // Then all values count as sensitive, but nothing says which names do.
	}
	for _, m := range suspects {
		i := slices.IndexFunc(files, func(file chart.File) bool { return strings.HasPrefix(m.Source, file.Name) })
		if i < 0 || strings.TrimSpace(files[i].Text) == "" {
			continue
		}
		if text := files[i].Text; !strings.Contains(text, m.Object.GetName()) ||
			m.Object.GetNamespace() != r.Namespace && !strings.Contains(text, m.Object.GetNamespace()) {
			e.manifests, e.err = nil, e.chartError(fmt.Errorf("%s puts a sensitive variable into the name or the "+
				"namespace of a %s, and every plan shows those: use one that is not sensitive", files[i].Name,
				m.Object.GetKind()))
			return
		}
	}
}
