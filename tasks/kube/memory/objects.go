package memory

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

func (s *Server) find(at location) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[at.resource.GroupResource()][at.NamespacedName]
}

func (s *Server) store(at location, object *unstructured.Unstructured) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	// No object has the resourceVersion 1, which a client sends to create one only if it does not exist.
	object.SetResourceVersion(strconv.Itoa(s.writes + 1))
	object.SetUID(cmp.Or(object.GetUID(), types.UID("offline-"+object.GetResourceVersion())))
	resource := at.resource.GroupResource()
	if s.objects[resource] == nil {
		s.objects[resource] = map[types.NamespacedName]*unstructured.Unstructured{}
	}
	s.objects[resource][at.NamespacedName] = object
}

// view returns an object in the version that was asked for. Nothing else in it is converted.
func (at location) view(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	content["apiVersion"] = at.resource.GroupVersion().String()
	return content
}

func (at location) notFound() *apierrors.StatusError {
	return apierrors.NewNotFound(at.resource.GroupResource(), at.Name)
}

func (s *Server) get(at location) (any, *apierrors.StatusError) {
	if object := s.find(at); object != nil {
		return at.view(object), nil
	}
	return nil, at.notFound()
}

func (s *Server) list(at location, query url.Values) (any, *apierrors.StatusError) {
	selector, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	objects, items := s.objects[at.resource.GroupResource()], []any{}
	byName := func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }
	for _, name := range slices.SortedFunc(maps.Keys(objects), byName) {
		if (at.Namespace == "" || at.Namespace == name.Namespace) &&
			selector.Matches(labels.Set(objects[name].GetLabels())) {
			items = append(items, at.view(objects[name]))
		}
	}
	return map[string]any{"items": items}, nil
}

func (s *Server) delete(at location) (any, *apierrors.StatusError) {
	if s.find(at) == nil {
		return nil, at.notFound()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects[at.resource.GroupResource()], at.NamespacedName)
	return metav1.Status{Status: metav1.StatusSuccess}, nil
}

// write answers a creation, an update, a merge patch or an apply.
func (s *Server) write(at location, request *http.Request, body []byte) (any, *apierrors.StatusError) {
	live, patch := s.find(at), types.PatchType(request.Header.Get("Content-Type"))
	if live == nil && request.Method != http.MethodPost && patch != types.ApplyPatchType {
		return nil, at.notFound()
	}
	object, err := decode(body, patch, live)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if request.Method == http.MethodPost {
		if at.Name = object.GetName(); s.find(at) != nil {
			return nil, apierrors.NewAlreadyExists(at.resource.GroupResource(), at.Name)
		}
	}
	if patch == types.ApplyPatchType {
		object.Object["metadata"] = withManager(object, request.URL.Query().Get("fieldManager"))
	}
	complete(object)
	if live != nil {
		if version := object.GetResourceVersion(); version != "" && version != live.GetResourceVersion() {
			return nil, apierrors.NewConflict(at.resource.GroupResource(), at.Name, errors.New("it has changed"))
		}
		if refused := immutableChanges(live, object); len(refused) > 0 {
			return nil, apierrors.NewInvalid(kubeapi.KindOf(live), at.Name, refused)
		}
		object.SetUID(live.GetUID())
		object.SetResourceVersion(live.GetResourceVersion())
	}
	if !request.URL.Query().Has("dryRun") {
		s.store(at, object)
	}
	return object.Object, nil
}

func decode(body []byte, patch types.PatchType, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var err error
	switch {
	case patch == types.MergePatchType:
		before, _ := json.Marshal(live.Object) // It holds JSON values only.
		body, err = jsonpatch.MergePatch(before, body)
	case !json.Valid(body): // An apply is YAML, though nearly always JSON as well.
		body, err = yaml.YAMLToJSON(body)
	}
	object := &unstructured.Unstructured{}
	return object, cmp.Or(err, utiljson.Unmarshal(body, &object.Object))
}

// withManager returns the object's metadata, with the entry of managedFields that applying it makes.
func withManager(object *unstructured.Unstructured, manager string) map[string]any {
	fields := fieldsOf(object.Object, !kubeapi.IsCustom(kubeapi.KindOf(object)))
	delete(fields, "f:apiVersion")
	delete(fields, "f:kind")
	for _, name := range []string{"name", "namespace", "uid", "resourceVersion"} {
		delete(nested.Map(fields, "f:metadata"), "f:"+name)
	}
	metadata := nested.EnsureMap(object.Object, "metadata")
	metadata["managedFields"] = []any{map[string]any{
		"manager": manager, "operation": "Apply", "apiVersion": object.GetAPIVersion(), "fieldsType": "FieldsV1",
		"fieldsV1": fields,
	}}
	return metadata
}

// fieldsOf spells a value's fields as managedFields does. With byName, items that have distinct names count singly, so
// that the defaults in a container are nobody's.
func fieldsOf(value any, byName bool) map[string]any {
	fields := map[string]any{}
	for key, child := range nested.AsMap(value) {
		fields["f:"+key] = fieldsOf(child, byName)
	}
	items, _ := value.([]any)
	for _, item := range items {
		name := nested.String(nested.AsMap(item), "name")
		key, _ := json.Marshal(map[string]string{"name": name}) // It holds only strings.
		if !byName || name == "" || fields["k:"+string(key)] != nil {
			return map[string]any{}
		}
		own := fieldsOf(item, byName)
		own["."], fields["k:"+string(key)] = map[string]any{}, own
	}
	return fields
}
