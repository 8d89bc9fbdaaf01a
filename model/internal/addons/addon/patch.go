package addon

import (
	"errors"
	"fmt"

	"github.com/clusterctl/clusterctl/model/internal/patch"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// Guard makes a patch an error if rule objects to the object that it leaves. T is the type that was added to the set.
func Guard[T any](object *Object, rule func(patched *T) error) {
	object.rules = append(object.rules, func(patched any) error {
		typed, _ := patched.(*T)
		return rule(typed)
	})
}

// override applies the user's patches, and protects what the user asks to.
func (s *Set) override() error {
	var errs []error
	for i, p := range s.overrides.Patches {
		errs = append(errs, s.each(fmt.Sprintf(".patches[%d]", i), patch.Target(p), func(o *Object) error {
			return o.apply(p)
		}))
	}
	for i, selector := range s.overrides.Protect {
		errs = append(errs, s.each(fmt.Sprintf(".protect[%d]", i), selector, func(o *Object) error {
			o.Protect = true
			return nil
		}))
	}
	return errors.Join(errs...)
}

// each calls do for the objects that the selector at a field picks.
func (s *Set) each(field string, selector v1.ObjectSelector, do func(*Object) error) error {
	manifests := make([]*kube.Manifest, len(s.objects))
	for i, object := range s.objects {
		manifests[i] = &object.Manifest
	}
	picked, err := patch.Select(selector, manifests)
	if err != nil {
		return s.errorAt(field, err)
	}
	for _, i := range picked {
		if err := do(s.objects[i]); err != nil {
			return s.errorAt(field, fmt.Errorf("%s %s: %w", manifests[i].Object.GetKind(),
				manifests[i].Object.GetName(), err))
		}
	}
	return nil
}

// apply changes the object, unless the result would be invalid.
func (o *Object) apply(p v1.Patch) (err error) {
	patched := *o
	if patched.Object, err = patch.Apply(o.Object, p); err != nil {
		return err
	}
	if _, err := patched.typed(); err != nil {
		return err
	}
	o.Object = patched.Object
	return nil
}
