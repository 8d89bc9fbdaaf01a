// Package memory is an API server that lives in the process and opens no connection. It lets a plan be made for a
// cluster that only a spec describes.
//
// It has one client, so an apply simply replaces the object. It knows the usual defaults and the immutable fields of
// Kubernetes' own kinds. It validates nothing else, and has no admission, no watches and no controllers.
package memory

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// Server holds the objects of one cluster. It is safe for concurrent use.
type Server struct {
	mu      sync.Mutex
	version string
	// namespaced has the scope of each kind that is served, and versions has its versions.
	namespaced map[schema.GroupKind]bool
	versions   map[schema.GroupVersionKind]bool
	// objects are never changed once they are stored.
	objects map[schema.GroupResource]map[types.NamespacedName]*unstructured.Unstructured
	writes  int
}

// NewServer returns a cluster that has only the system's namespaces.
func NewServer() *Server {
	s := &Server{
		namespaced: map[schema.GroupKind]bool{}, versions: map[schema.GroupVersionKind]bool{},
		objects: map[schema.GroupResource]map[types.NamespacedName]*unstructured.Unstructured{},
	}
	for _, in := range []kubeapi.Resource{kubeapi.Namespaces(), kubeapi.ConfigMaps(), kubeapi.Secrets()} {
		s.Serve(in.GroupVersionKind, in.Namespaced)
	}
	for _, name := range kubeapi.SystemNamespaces() {
		s.AddNamespace(name)
	}
	return s
}

// Config connects a client to the server.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: "http://offline.invalid", Transport: s}
}

// SetVersion sets the version that the server reports, such as "v1.34.0".
func (s *Server) SetVersion(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
}

// Serve adds a kind to discovery. A kind keeps the scope that it was first given.
func (s *Server) Serve(kind schema.GroupVersionKind, namespaced bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.namespaced[kind.GroupKind()]; !known {
		s.namespaced[kind.GroupKind()] = namespaced
	}
	s.versions[kind] = true
}

// AddNamespace creates a namespace that is nobody's, unless there is one of that name.
func (s *Server) AddNamespace(name string) {
	at := location{resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
	if at.Name = name; s.find(at) == nil {
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(kubeapi.Namespaces().GroupVersionKind)
		namespace.SetName(name)
		s.store(at, namespace)
	}
}

// RoundTrip implements [http.RoundTripper].
func (s *Server) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		body, _ = io.ReadAll(request.Body) // It is in memory.
	}
	answer, failure := s.answer(request, body)
	code := http.StatusOK
	if failure != nil {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		answer, code = failure.ErrStatus, int(failure.ErrStatus.Code)
	}
	data, err := json.Marshal(answer)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Request: request,
		Body: io.NopCloser(bytes.NewReader(data)),
	}, nil
}

// location is what a request's path names. Without a name it is a list.
type location struct {
	resource schema.GroupVersionResource
	types.NamespacedName
}

func (s *Server) answer(request *http.Request, body []byte) (any, *apierrors.StatusError) {
	parts := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	if parts[0] == "api" { // The core group's name is empty.
		parts = slices.Insert(parts, 1, "")
	}
	if len(parts) <= 3 {
		return s.discover(request, parts), nil
	}
	at, rest := location{resource: schema.GroupVersionResource{Group: parts[1], Version: parts[2]}}, parts[3:]
	if len(rest) > 2 {
		at.Namespace, rest = rest[1], rest[2:]
	}
	if at.resource.Resource = rest[0]; len(rest) > 1 {
		at.Name = rest[1]
	}
	switch {
	case request.URL.Query().Has("watch"):
		return nil, apierrors.NewMethodNotSupported(at.resource.GroupResource(), "watch")
	case request.Method == http.MethodGet && at.Name == "":
		return s.list(at, request.URL.Query())
	case request.Method == http.MethodGet:
		return s.get(at)
	case request.Method == http.MethodDelete:
		return s.delete(at)
	}
	return s.write(at, request, body)
}

// discover answers for the server's version, for all groups, for one group, or for one version of a group.
func (s *Server) discover(request *http.Request, parts []string) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case parts[0] == "version":
		return map[string]string{"gitVersion": s.version}
	case strings.Contains(request.Header.Get("Accept"), "APIGroupDiscoveryList"):
		// What charts are told is up to the caller, since kinds are served here only once an object needs them.
		return map[string]string{"kind": "APIGroupDiscoveryList"}
	}
	var resources metav1.APIResourceList
	groups := map[string]metav1.APIGroup{}
	for kind := range s.versions {
		if group := groups[kind.Group]; kind.Group != "" {
			group.Name = kind.Group
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{Version: kind.Version})
			groups[kind.Group] = group
		}
		if len(parts) == 3 && kind.Group == parts[1] && kind.Version == parts[2] {
			plural, _ := meta.UnsafeGuessKindToResource(kind) // It only has to differ from those of other kinds.
			resources.APIResources = append(resources.APIResources, metav1.APIResource{
				Name: plural.Resource, Kind: kind.Kind, Namespaced: s.namespaced[kind.GroupKind()],
				Verbs: []string{"list"},
			})
		}
	}
	switch len(parts) {
	case 1:
		return metav1.APIGroupList{Groups: slices.Collect(maps.Values(groups))}
	case 2:
		return groups[parts[1]]
	}
	return resources
}
