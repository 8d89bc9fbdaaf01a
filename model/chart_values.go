package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/reader"
)

// values are a chart's values, and the same with stand-ins for the sensitive ones.
type values struct{ plain, masked chart.Values }

// merge lays a values file over them. Its error is to follow the file's name.
func (v *values) merge(plain, masked []byte) (err error) {
	if v.plain, err = chart.MergeValues(v.plain, plain); err == nil {
		v.masked, err = chart.MergeValues(v.masked, masked)
	}
	return err
}

func (e *entry) readValues(r *release.Release) error {
	var v values
	for i, name := range e.ValuesFiles {
		at := e.locate(name, fmt.Sprintf("valuesFiles[%d]", i))
		file, err := e.reader.ReadFile(at)
		if err != nil {
			return err
		}
		if file.Encrypted {
			r.EncryptedFiles = append(r.EncryptedFiles, name)
		} else if reader.IsEmpty(file.Plain) {
			r.EmptyFiles = append(r.EmptyFiles, name)
		}
		// The masked copy comes first, since its errors can be shown.
		masked, err := e.reader.SubstituteValues(at.Masked(), file.StandIn)
		if err != nil {
			return err
		}
		plain, err := e.reader.SubstituteValues(at, file.Plain)
		if err != nil {
			return reader.HideReference(err, nil)
		}
		if err := v.merge(plain, masked); err != nil {
			return fmt.Errorf("%s: %s %w", at.Source, at.Shown, err)
		}
		if e.unchecked = e.unchecked || file.Unchecked; !file.Encrypted {
			e.sensitiveTexts = append(e.sensitiveTexts, sensitiveTexts(plain, masked)...)
		}
	}
	for i, source := range e.valuesFrom {
		if !source.found {
			r.MissingSources = append(r.MissingSources, source.String())
			continue
		}
		if err := source.mergeInto(&v); err != nil {
			return e.errorAt("valuesFrom", i, err)
		}
		r.FoundSources = append(r.FoundSources, source.String())
	}
	// Helm's reader gives the inline values the types that charts expect.
	plain, err := json.Marshal(e.Values)
	masked, maskedErr := json.Marshal(e.standIns.Values)
	if err = cmp.Or(err, maskedErr); err == nil {
		err = v.merge(plain, masked)
	}
	e.sensitiveTexts = append(e.sensitiveTexts, sensitiveTexts(plain, masked)...)
	differ := !reflect.DeepEqual(v.plain, v.masked)
	if r.Values = v.plain; differ || len(r.EncryptedFiles) > 0 || len(e.sensitiveTexts) > 0 {
		r.StandIns = v.masked
	}
	e.unchecked = e.unchecked || differ && e.uncheckedVars
	return e.chartError(err)
}
