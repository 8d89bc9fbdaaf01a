package v1

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
)

// ValuesSource is a key of a ConfigMap or a Secret that holds values for a chart. It has exactly one of ConfigMap and
// Secret.
type ValuesSource struct {
	// ConfigMap is the name of a ConfigMap. If the spec contains that ConfigMap, its version is used. Otherwise the
	// ConfigMap is read from the cluster.
	ConfigMap string `json:"configMap"`
	// Secret is the name of a Secret, which is taken from the spec or else from the cluster. Its values are sensitive.
	Secret string `json:"secret"`
	// Key is the key to read from the ConfigMap or Secret.
	Key string `json:"key" default:"values.yaml"`
	// TargetPath uses the key's content as a single value, and puts it at this path, such as db.password. Without it,
	// the content is read as a values file.
	TargetPath string `json:"targetPath"`
	// Optional lets the chart be rendered although the ConfigMap or Secret is missing. If the last run found it, it is
	// still required.
	Optional bool `json:"optional"`
}

// Kind returns "ConfigMap" or "Secret".
func (s ValuesSource) Kind() string {
	if s.Secret != "" {
		return "Secret"
	}
	return "ConfigMap"
}

// Name returns the object's name.
func (s ValuesSource) Name() string { return cmp.Or(s.Secret, s.ConfigMap) }

// String names the source in messages. A release's record keeps this text, so it must not change.
func (s ValuesSource) String() string {
	return fmt.Sprintf("the key %s of %s %s", s.Key, s.Kind(), s.Name())
}

func (s ValuesSource) validate(at field.Field) {
	switch {
	case (s.ConfigMap == "") == (s.Secret == ""):
		at.Errorf("must have exactly one of configMap and secret")
	case len(validation.IsDNS1123Subdomain(s.Name())) > 0:
		at.Errorf("%q cannot name a %s: use lower-case letters, digits and inner hyphens or dots", s.Name(), s.Kind())
	case len(validation.IsConfigMapKey(s.Key)) > 0:
		at.Child("key").Errorf("%q is not a valid key: use letters, digits, dots, hyphens and underscores", s.Key)
	case strings.ContainsAny(strings.NewReplacer(`\=`, "", `\,`, "").Replace(s.TargetPath), "=,"):
		at.Child("targetPath").Errorf(`is one path, such as db.password: put a \ before a comma or an = in a key`)
	}
}
