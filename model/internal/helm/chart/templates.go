package chart

import (
	"bytes"
	"path"
	"strings"

	helm "helm.sh/helm/v4/pkg/chart/v2"
)

// FileMentions reports whether a template has a word. The file is named as [Input.Enter] names it.
func (c *Chart) FileMentions(file, word string) bool {
	for charts := []*helm.Chart{c.loaded}; len(charts) > 0; charts = append(charts[1:], charts[0].Dependencies()...) {
		for _, template := range charts[0].Templates {
			if _, name, _ := strings.Cut(path.Join(charts[0].ChartFullPath(), template.Name), "/"); name == file {
				return bytes.Contains(template.Data, []byte(word))
			}
		}
	}
	return false
}
