// Package review finds what a reviewer looks for in a change: versions that move, access that is new, and what a CRD's
// schema loses. Its functions take objects as a plan shows them, without their sensitive values.
package review

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Chart is a chart's name and version.
type Chart struct{ Name, Version string }

var chartLabel = regexp.MustCompile(`^(.+?)-(v?\d+\.\d.*)$`)

// chartOf reads the label that charts put on their objects by convention.
func chartOf(object map[string]any) Chart {
	labels := nested.Map(object, "metadata", "labels")
	label := cmp.Or(nested.String(labels, "helm.sh/chart"), nested.String(labels, "chart"))
	if match := chartLabel.FindStringSubmatch(label); match != nil {
		return Chart{match[1], strings.ReplaceAll(match[2], "_", "+")}
	}
	return Chart{}
}

// Versions returns a step's chart and the images among its fields. Where no chart is given, the labels tell.
func Versions(step *upup.Step, chart Chart) (versions []upup.Field) {
	if chart = cmp.Or(chart, chartOf(step.After)); chart.Name != "" {
		var from string
		if live := chartOf(step.Before); live.Name == chart.Name {
			from = live.Version
		}
		versions = append(versions, move("chart "+chart.Name, from, chart.Version))
	}
	for _, field := range step.Fields {
		if !strings.HasSuffix(field.Path, ".image") || field.After.Kind != upup.String ||
			field.Before.Kind != upup.String && field.Before.Kind != upup.Absent {
			continue
		}
		former, from := splitImage(field.Before.Text)
		repository, to := splitImage(field.After.Text)
		if former != "" && former != repository { // Another publisher matters more than another tag.
			from, to = field.Before.Text, field.After.Text
		}
		versions = append(versions, move("image "+path.Base(repository), from, to))
	}
	return versions
}

func move(what, from, to string) upup.Field {
	field := upup.Field{Path: what, After: upup.Value{Kind: upup.String, Text: to}}
	if from != "" {
		field.Before = upup.Value{Kind: upup.String, Text: from}
	}
	return field
}

// splitImage returns the repository, and the tag with the start of the digest.
func splitImage(image string) (repository, version string) {
	if image == "" {
		return "", ""
	}
	repository, digest, pinned := strings.Cut(image, "@")
	if i := strings.LastIndexAny(repository, ":/"); i >= 0 && repository[i] == ':' {
		repository, version = repository[:i], repository[i+1:]
	}
	if pinned {
		version += "@" + digest[:min(len(digest), len("sha256:")+8)]
	}
	return repository, cmp.Or(version, "latest")
}
