package helmrelease

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// MayHaveEarlierDefaults reports whether the release seems to have the defaults of an earlier version of its chart.
// `helm upgrade --reuse-values` replaces the chart's defaults by all the values of the revision before, and no record
// says that it did. So this follows the revisions back for as long as each has the values of an earlier one.
func (r *Release) MayHaveEarlierDefaults(ctx context.Context, client *kubeapi.Client) (bool, error) {
	defaults, reused := r.Defaults, false
	for _, earlier := range slices.Backward(r.Records) {
		if earlier.Revision >= r.Revision {
			continue
		}
		object, err := client.Get(ctx, earlier.Resource, earlier.Namespace, earlier.Name)
		if err != nil {
			return false, fmt.Errorf("reading Helm's record %s: %w", earlier.Address(), kubeapi.Explain(err))
		}
		stored, err := decode(nested.String(object.Object, "data", "release"), earlier.Resource == kubeapi.Secrets())
		if err != nil || len(defaults) == 0 || !isSum(defaults, stored.Chart.Values, stored.Config) {
			continue
		}
		if stored.Chart.Metadata.Version != r.ChartVersion {
			return true, nil
		}
		reused = reused || !reflect.DeepEqual(defaults, stored.Chart.Values)
		defaults = stored.Chart.Values
	}
	// The upgrade to this version may be among the revisions that Helm has forgotten.
	return reused && r.Records[0].Revision > 1, nil
}

// isSum reports whether some values are the defaults with the user's laid over them. Below the top they may have more,
// since Helm adds the defaults of the new subcharts.
func isSum(values, defaults, user map[string]any) bool {
	for key := range values {
		if values[key] != nil && defaults[key] == nil && user[key] == nil {
			return false
		}
	}
	return includes(values, defaults, user)
}

func includes(values, defaults, user map[string]any) bool {
	sum := map[string]any{}
	maps.Copy(sum, defaults)
	maps.Copy(sum, user)
	for key, wanted := range sum {
		if nested.AsMap(wanted) != nil {
			if !includes(nested.Map(values, key), nested.Map(defaults, key), nested.Map(user, key)) {
				return false
			}
		} else if wanted != nil && !reflect.DeepEqual(values[key], wanted) {
			return false
		}
	}
	return true
}
