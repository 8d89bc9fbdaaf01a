package tests

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

var release = flag.String("freeze", "", "the absolute `path` of a released clusterctl, whose data the scripts freeze")

// A fixture is an archive of files that a release wrote. These names in it stand for what the release left elsewhere.
const (
	clusterFile  = "@cluster"  // the UID of kube-system
	recordsFile  = "@records"  // the zone's records, one on each line
	objectPrefix = "@objects/" // followed by the resource, the namespace and the name
	binarySuffix = ".base64"   // for a file that an archive cannot hold as it is
	frozenZone   = "example.com"
)

var namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}

func fixtureOf(ts *testscript.TestScript) string {
	return filepath.Join("testdata", "stored", strings.TrimPrefix(ts.Name(), "stored_")+".txtar")
}

// freeze writes the script's fixture: the named files, and whatever the cluster and the zone have gained.
func freeze(ts *testscript.TestScript, files []string) {
	if _, err := os.Stat(fixtureOf(ts)); err == nil {
		ts.Fatalf("%s exists, and what a release stored never changes", fixtureOf(ts))
	}
	archive := &txtar.Archive{Comment: []byte("A release wrote this data. Do not edit it.\n")}
	for _, name := range files {
		content := ts.ReadFile(name)
		if !utf8.ValidString(content) || !strings.HasSuffix(content, "\n") {
			name, content = name+binarySuffix, base64.StdEncoding.EncodeToString([]byte(content))
		}
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(content)})
	}
	if worldOf(ts).dns != nil {
		archive.Files = append(archive.Files, txtar.File{Name: recordsFile, Data: freezeRecords(ts)})
	}
	if worldOf(ts).kubernetes != nil {
		archive.Files = append(archive.Files, txtar.File{Name: clusterFile, Data: []byte(clusterUID(ts))})
		archive.Files = append(archive.Files, freezeObjects(ts)...)
	}
	ts.Check(os.WriteFile(fixtureOf(ts), txtar.Format(archive), 0o644))
}

func freezeRecords(ts *testscript.TestScript) []byte {
	list, err := domainAPI(ts).ListDNSZoneRecords(&domain.ListDNSZoneRecordsRequest{DNSZone: frozenZone},
		scw.WithAllPages())
	ts.Check(err)
	var lines bytes.Buffer
	for _, record := range list.Records {
		if record.Type != domain.RecordTypeNS || record.Name != "" { // Each zone starts with those.
			ts.Check(json.NewEncoder(&lines).Encode(record))
		}
	}
	return lines.Bytes()
}

// freezeObjects returns the objects in an order in which they can be created.
func freezeObjects(ts *testscript.TestScript) []txtar.File {
	s, ctx := serverOf(ts), worldOf(ts).tb.Context()
	contents, err := s.contents(ctx)
	ts.Check(err)
	var files []txtar.File
	for _, e := range slices.SortedFunc(maps.Keys(contents), func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	}) {
		if e.name == "" || s.fresh[e] != "" || e.resource.Resource == "events" {
			continue
		}
		object, err := dynamic.NewForConfigOrDie(s.config()).Resource(e.resource).Namespace(e.namespace).
			Get(ctx, e.name, metav1.GetOptions{})
		ts.Check(err)
		// What the server and its controllers made, they will make again.
		if slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return strings.HasPrefix(entry.Manager, "clusterctl") || strings.HasPrefix(entry.Manager, "kubectl") ||
				entry.Manager == "helm"
		}) {
			content, err := object.MarshalJSON()
			ts.Check(err)
			files = append(files, txtar.File{
				Name: objectPrefix + e.resource.Resource + "/" + e.namespace + "/" + e.name, Data: content,
			})
		}
	}
	return files
}

// thaw puts the script's fixture into its folder, its cluster and its zone.
func thaw(ts *testscript.TestScript, _ []string) {
	archive, err := txtar.ParseFile(fixtureOf(ts))
	ts.Check(err)
	var plans []string
	for _, file := range archive.Files {
		switch object, isObject := strings.CutPrefix(file.Name, objectPrefix); {
		case isObject:
			resource, _, _ := strings.Cut(object, "/")
			thawObject(ts, resource, file.Data)
		case file.Name == recordsFile:
			thawRecords(ts, file.Data)
		case file.Name == clusterFile:
			for _, plan := range plans {
				movePlan(ts, plan, strings.TrimSpace(string(file.Data)))
			}
		default:
			name, isBinary := strings.CutSuffix(file.Name, binarySuffix)
			if isBinary {
				file.Data, err = base64.StdEncoding.DecodeString(string(file.Data))
				ts.Check(err)
			}
			ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(name)), 0o700))
			ts.Check(os.WriteFile(ts.MkAbs(name), file.Data, 0o600))
			if filepath.Ext(name) == ".plan" {
				plans = append(plans, name)
			}
		}
	}
}

func thawRecords(ts *testscript.TestScript, lines []byte) {
	add := &domain.RecordChangeAdd{}
	for line := range bytes.Lines(lines) {
		record := &domain.Record{}
		ts.Check(json.Unmarshal(line, record))
		add.Records = append(add.Records, record)
	}
	_, err := domainAPI(ts).UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
		DNSZone: frozenZone, Changes: []*domain.RecordChange{{Add: add}},
	})
	ts.Check(err)
	simulator(ts).TakeRequests()
}

// thawObject creates an object with the field managers that it had. It gets a new UID, and its status from the
// sandbox's controllers.
func thawObject(ts *testscript.TestScript, resource string, content []byte) {
	object, ctx := &unstructured.Unstructured{}, worldOf(ts).tb.Context()
	ts.Check(object.UnmarshalJSON(content))
	object.SetResourceVersion("")
	if object.GetKind() == "Job" { // The server derives these from the UID.
		unstructured.RemoveNestedField(object.Object, "spec", "selector")
		for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", label)
		}
	}
	client := dynamic.NewForConfigOrDie(serverOf(ts).config()).
		Resource(object.GroupVersionKind().GroupVersion().WithResource(resource)).Namespace(object.GetNamespace())
	_, err := client.Create(ctx, object, metav1.CreateOptions{})
	ts.Check(err)
	// Whoever creates an object manages all its fields, so the managers are put back in a second request.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"managedFields": object.GetManagedFields()}})
	ts.Check(err)
	_, err = client.Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	ts.Check(err)
}

func clusterUID(ts *testscript.TestScript) string {
	namespace, err := dynamic.NewForConfigOrDie(serverOf(ts).config()).Resource(namespaces).
		Get(worldOf(ts).tb.Context(), "kube-system", metav1.GetOptions{})
	ts.Check(err)
	return string(namespace.GetUID())
}

// movePlan makes a saved plan one for the script's cluster, since no client can choose the UID that names a cluster.
// The checksum is replaced only if it was the documented one, and all other bytes stay.
func movePlan(ts *testscript.TestScript, name, frozenUID string) {
	checksum := func(text string) string {
		var file struct{ Plan, Fleet map[string]any }
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		ts.Check(decoder.Decode(&file))
		if file.Plan == nil {
			file.Plan = file.Fleet
		}
		compact, err := json.Marshal(file.Plan)
		ts.Check(err)
		return fmt.Sprintf("sha256:%x", sha256.Sum256(compact))
	}
	frozen := ts.ReadFile(name)
	moved := strings.ReplaceAll(frozen, frozenUID, clusterUID(ts))
	ts.Check(os.WriteFile(ts.MkAbs(name), []byte(strings.Replace(moved, checksum(frozen), checksum(moved), 1)), 0o600))
}
