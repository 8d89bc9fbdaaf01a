package helmrelease

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// maxRecord bounds what a record unpacks to.
const maxRecord = 64 << 20

// stored is the part of a record's JSON that we read.
type stored struct {
	Chart struct {
		Metadata struct{ Name, Version string }
		Values   map[string]any
	}
	Info      struct{ Description string }
	Namespace string
	Config    map[string]any
	Manifest  string
	Hooks     []struct {
		Manifest string
		Events   []string
	}
}

// decode unpacks base64 of gzip of JSON. A Secret has its own base64 around that. No error quotes the record.
func decode(data string, inSecret bool) (release stored, err error) {
	reader := base64.NewDecoder(base64.StdEncoding, strings.NewReader(data))
	if inSecret {
		reader = base64.NewDecoder(base64.StdEncoding, reader)
	}
	if reader, err = gzip.NewReader(reader); err == nil {
		err = json.NewDecoder(io.LimitReader(reader, maxRecord)).Decode(&release)
	}
	if err != nil {
		return stored{}, fmt.Errorf("it is damaged, or unpacks to more than the limit of %d MiB", maxRecord>>20)
	}
	return release, nil
}

// restored returns the revision that helm rollback has copied this one from, or 0.
func (s stored) restored() (revision int) {
	_, _ = fmt.Sscanf(s.Info.Description, "Rollback to %d", &revision) // Any other description leaves 0.
	return revision
}

// identity is what names an object, or the objects of a List.
type identity struct {
	APIVersion, Kind string
	Metadata         struct{ Name, Namespace string }
	Items            json.RawMessage
}

// addresses names a manifest's objects as Helm's client placed them: it fills in the release's namespace, and a
// cluster-scoped object may have a stray one.
func addresses(
	ctx context.Context, discovery *kubeapi.Discovery, manifest, namespace string,
) (keys []upup.Key, err error) {
	var objects []identity
	for _, document := range regexp.MustCompile(`(?m)^---`).Split(manifest, -1) {
		var object identity
		if yaml.Unmarshal([]byte(document), &object) != nil {
			return nil, errors.New("its manifest is not YAML")
		}
		var items []identity
		if strings.HasSuffix(object.Kind, "List") && json.Unmarshal(object.Items, &items) == nil {
			objects = append(objects, items...)
		} else {
			objects = append(objects, object)
		}
	}
	for _, object := range objects {
		if object.Metadata.Name == "" { // only a comment, or a hook with generateName
			continue
		}
		switch in, err := discovery.AnyVersion(ctx, schema.FromAPIVersionAndKind(object.APIVersion, object.Kind)); {
		case err == nil:
			keys = append(keys, in.Address(cmp.Or(object.Metadata.Namespace, namespace), object.Metadata.Name))
		case !errors.Is(err, kubeapi.ErrNotServed): // which means that the object is gone
			return nil, err
		}
	}
	return keys, nil
}
