package addon

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
)

// Guard makes a patch an error if rule objects to the object that it leaves. T is the type that was added to the set.
func Guard[T any](object *Object, rule func(patched *T) error) {
	object.rules = append(object.rules, func(patched any) error {
		typed, _ := patched.(*T)
		return rule(typed)
	})
}

func (s *Set) patch() error {
	var errs []error
	for i, patch := range s.overrides.Patches {
		if err := s.applyPatch(patch); err != nil {
			errs = append(errs, s.errorAt(fmt.Sprintf(".patches[%d]", i), err))
		}
	}
	return errors.Join(errs...)
}

func (s *Set) applyPatch(patch v1.Patch) error {
	var others []string
	for _, object := range s.objects {
		kind, name := object.Object.GetKind(), object.Object.GetName()
		if !strings.EqualFold(patch.Kind, kind) || patch.Name != "" && patch.Name != name {
			others = append(others, kind+" "+name)
		} else if err := object.apply(patch); err != nil {
			return fmt.Errorf("%s %s: %w", kind, name, err)
		}
	}
	if len(others) == len(s.objects) {
		return fmt.Errorf("matches no object: give the kind and name of one of %s", strings.Join(sortedSet(others), ", "))
	}
	return nil
}

// apply changes the object, unless the result would be invalid.
func (o *Object) apply(patch v1.Patch) error {
	document, err := json.Marshal(o.Object.Object)
	if err != nil {
		return err
	}
	if patch.Patch != nil {
		document, err = o.merge(document, patch.Patch)
	} else {
		document, err = operate(document, patch.JSONPatch)
	}
	if err != nil {
		return fmt.Errorf("the patch does not apply: %w: `clusterctl render` without it shows the object", err)
	}
	patched := *o
	patched.Object = &unstructured.Unstructured{}
	if err := kubejson.Unmarshal(document, &patched.Object.Object); err != nil {
		return err
	}
	if _, err := patched.typed(); err != nil {
		return err
	}
	if patched.Key() != o.Key() || patched.Object.GetAPIVersion() != o.Object.GetAPIVersion() {
		return errors.New("a patch cannot change apiVersion, kind, name or namespace: to move the addon, set its namespace")
	}
	o.Object = patched.Object
	return nil
}

func (o *Object) merge(document []byte, patch any) (merged []byte, err error) {
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	// The library panics on some ill-typed input, such as a map where a list's merge key should be.
	defer func() {
		if recover() != nil {
			err = errors.New("a list item in it has the wrong type")
		}
	}()
	return strategicpatch.StrategicMergePatch(document, data, reflect.New(o.schema).Interface())
}

func operate(document []byte, operations []any) ([]byte, error) {
	data, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(data)
	if err != nil {
		return nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = 1 << 20 // each copy can double the object
	return patch.ApplyWithOptions(document, options)
}
