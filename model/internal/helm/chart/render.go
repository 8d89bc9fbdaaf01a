package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
)

// Input is all that one render depends on, beside the chart.
type Input struct {
	Release, Namespace string
	Values             Values
	// Revision and Install are what .Release says. Without Install, the chart is rendered as for an upgrade.
	Revision int
	Install  bool
	// KubeVersion is such as v1.34.3. APIVersions has each "group/version" and "group/version/Kind".
	KubeVersion string
	APIVersions []string
	// Asked, if set, is told what the templates learn of those.
	Asked *Asked
	// Funcs replace Helm's functions of the same names.
	Funcs template.FuncMap
	// Enter and Leave are called as each template file starts and ends, also where another includes it. The name
	// leaves out the chart's own.
	Enter func(file string)
	Leave func()
}

// markTemplates has each file say when it runs. No line moves, so errors keep their places.
func markTemplates(loaded *helm.Chart) {
	marked := slices.Clone(loaded.Templates) // An aliased subchart shares the files themselves.
	for i, file := range marked {
		if !strings.HasPrefix(path.Base(file.Name), "_") {
			start := fmt.Appendf(nil, "{{enterFile %q}}", path.Join(loaded.ChartFullPath(), file.Name))
			marked[i] = &common.File{Name: file.Name, Data: slices.Concat(start, file.Data, []byte("{{leaveFile}}"))}
		}
	}
	loaded.Templates = marked
	for _, sub := range loaded.Dependencies() {
		markTemplates(sub)
	}
}

// Render returns what the templates give, in the order of their names.
func (c *Chart) Render(ctx context.Context, in Input) ([]File, error) {
	if err := c.load(); err != nil {
		return nil, err
	}
	version, err := common.ParseKubeVersion(in.KubeVersion)
	if err != nil {
		return nil, fmt.Errorf("the cluster's version: %w", err)
	}
	if wanted := c.loaded.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return nil, fmt.Errorf("it needs Kubernetes %s, not %s (offline, that is spec.kubernetes.version)",
			wanted, version)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion, capabilities.APIVersions = *version, in.APIVersions
	var running atomic.Value
	rendered, err := bounded(ctx, "rendering it", func() (map[string]string, error) {
		options := common.ReleaseOptions{Name: in.Release, Namespace: in.Namespace, Revision: in.Revision,
			IsInstall: in.Install, IsUpgrade: !in.Install}
		top, err := util.ToRenderValuesWithSchemaValidation(c.loaded, in.Values, options, capabilities, true)
		if err != nil {
			return nil, errNoTable
		}
		top["Capabilities"] = c.watched(capabilities, in)
		funcs := in.funcs(ctx, &running)
		rendered, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, c.loaded, top)
		return rendered, templateError(err)
	})
	if errors.Is(err, ErrLimit) && running.Load() != nil {
		err = fmt.Errorf("%s: %w: look for a loop that does not end", running.Load(), err)
	}
	if err != nil {
		return nil, err
	}
	var files []File
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if !strings.HasSuffix(name, "NOTES.txt") {
			files = append(files, File{name, rendered[name]})
		}
	}
	return files, nil
}

func (in Input) funcs(ctx context.Context, running *atomic.Value) template.FuncMap {
	depth := 0
	funcs := template.FuncMap{
		"enterFile": func(name string) (string, error) {
			if depth++; depth == 1 {
				running.Store(name)
			}
			_, file, _ := strings.Cut(name, "/")
			in.Enter(file)
			return "", context.Cause(ctx)
		},
		"leaveFile": func() string {
			depth--
			in.Leave()
			return ""
		},
		// Sprig's own come in another order each time.
		"keys": func(tables ...map[string]any) []string {
			keys := []string{}
			for _, table := range tables {
				keys = append(keys, slices.Sorted(maps.Keys(table))...)
			}
			return keys
		},
		"values": func(table map[string]any) []any {
			values := []any{}
			for _, key := range slices.Sorted(maps.Keys(table)) {
				values = append(values, table[key])
			}
			return values
		},
	}
	maps.Copy(funcs, in.Funcs)
	return funcs
}

// TemplateError is a template's failure. Its message may quote any value.
type TemplateError struct {
	// Place is the template and line, if Helm names them.
	Place, Message string
}

func (e *TemplateError) Error() string { return strings.TrimPrefix(e.Place+": "+e.Message, ": ") }

// templateError puts the place first and the rest on one line. Columns go, since the marks have moved some.
func templateError(err error) error {
	if err == nil {
		return nil
	}
	e := &TemplateError{Message: err.Error()}
	place := regexp.MustCompile(
		`^(?:(?:execution|parse) error at \(|template: )?([^\s:()]+/templates/[^\n:]+:\d+)(?::\d+)?\)?:?\s*`)
	column := regexp.MustCompile(`(/templates/[^\n:]+:\d+):\d+`)
	if match := place.FindStringSubmatch(e.Message); match != nil {
		e.Place, e.Message = match[1], e.Message[len(match[0]):]
	}
	const longest = 2000 // a template that includes itself names a thousand places
	if e.Message = strings.Join(strings.Fields(column.ReplaceAllString(e.Message, "$1")),
		" "); len(e.Message) > longest {
		e.Message = strings.ToValidUTF8(e.Message[:longest/2]+" … "+e.Message[len(e.Message)-longest/2:], "")
	}
	return e
}
