package sandbox_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

const zonesPath = "/domain/v2beta1/dns-zones"

type object = map[string]any

// exchange is one recorded request to Scaleway, with its answer.
type exchange struct {
	Method   string          `json:"method"`
	Path     string          `json:"path"`
	Query    url.Values      `json:"query"`
	Request  json.RawMessage `json:"request_body"`
	Status   int             `json:"status"`
	Response object          `json:"response_body"`
}

func startDNS(t *testing.T, zones ...string) *sandbox.DNS {
	t.Helper()
	d, err := sandbox.StartDNS(t.Context(), zones...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

// send returns the status 0 if the connection broke.
func send(t *testing.T, d *sandbox.DNS, method, path, body string) (status int, answer object) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, d.URL+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("X-Auth-Token", d.SecretKey)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	return response.StatusCode, answer
}

func objects(body object, key string) []object {
	list, _ := body[key].([]any)
	var found []object
	for _, item := range list {
		found = append(found, item.(object))
	}
	return found
}

func TestDNSReplaysTheRecordings(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(sandboxtest.Shared(t), "recordings", "scaleway", "*.json"))
	if len(files) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var recording []exchange
			if err := json.Unmarshal(data, &recording); err != nil {
				t.Fatal(err)
			}
			replay(t, recording)
		})
	}
}

func replay(t *testing.T, recording []exchange) {
	d := startDNS(t, "example.com", "example.org")
	ids := seed(t, d, recording)
	for i, e := range recording {
		path, body := e.Path+"?"+e.Query.Encode(), bytes.TrimPrefix(e.Request, []byte("null"))
		for recorded, simulated := range ids {
			path, body = strings.ReplaceAll(path, recorded, simulated), bytes.ReplaceAll(body,
				[]byte(recorded), []byte(simulated))
		}
		status, got := send(t, d, e.Method, path, string(body))
		if e.Response["message"] == "subdomain not found" {
			e.Status = http.StatusNotFound // it was 403 in the older recordings
		}
		settle(t, got, true)
		settle(t, e.Response, false)
		for j, want := range objects(e.Response, "records") {
			id := want["id"].(string)
			// A zone's default records are made anew with the zone.
			if answered := objects(got, "records"); j < len(answered) && (ids[id] == "" || isDefaultNS(want)) {
				ids[id] = answered[j]["id"].(string)
			}
			want["id"] = ids[id]
		}
		if diff := gocmp.Diff(e.Response, got); status != e.Status || diff != "" {
			t.Fatalf("exchange %d, %s %s: status %d, recorded %d; body (-recorded +simulated):\n%s", i, e.Method,
				path, status, e.Status, diff)
		}
	}
}

func isDefaultNS(record object) bool { return record["type"] == "NS" && record["name"] == "" }

// settle takes out of a body what differs between two runs of the real service too.
func settle(t *testing.T, body object, simulated bool) {
	for _, item := range slices.Concat(objects(body, "records"), objects(body, "dns_zones"), []object{body}) {
		if _, isZone := item["subdomain"]; isZone {
			if simulated && item["status"] != "active" && item["status"] != "pending" {
				t.Errorf("the zone's status is %v", item["status"])
			}
			delete(item, "status")
			delete(item, "linked_products")
		}
		delete(item, "updated_at")
	}
	// Only the order within one name is free, so each run of equal names is sorted by itself.
	records, _ := body["records"].([]any)
	for start, end := 0, 0; start < len(records); start = end {
		for end < len(records) && records[end].(object)["name"] == records[start].(object)["name"] {
			end++
		}
		slices.SortFunc(records[start:end], func(a, b any) int {
			return cmp.Compare(fmt.Sprint(a.(object)["type"], a.(object)["data"]),
				fmt.Sprint(b.(object)["type"], b.(object)["data"]))
		})
	}
}

// seed makes the zones and records that the recording shows without having made them. It returns the records' ids.
func seed(t *testing.T, d *sandbox.DNS, recording []exchange) map[string]string {
	ids, seen := map[string]string{}, map[any]bool{}
	for _, e := range recording {
		zone, _, _ := strings.Cut(strings.TrimPrefix(e.Path, zonesPath+"/"), "/")
		if e.Method == http.MethodPost {
			seen[fmt.Sprint(e.Response["subdomain"], ".", e.Response["domain"])] = true
		}
		seen[zone] = seen[zone] || e.Method == http.MethodPatch
		for _, z := range objects(e.Response, "dns_zones") {
			if name := fmt.Sprint(z["subdomain"], ".", z["domain"]); !seen[name] && z["subdomain"] != "" {
				seen[name] = true
				send(t, d, http.MethodPost, zonesPath,
					fmt.Sprintf(`{"domain": %q, "subdomain": %q}`, z["domain"], z["subdomain"]))
			}
		}
		for _, record := range objects(e.Response, "records") {
			if !seen[record["id"]] && e.Method == http.MethodGet && !isDefaultNS(record) {
				body, _ := json.Marshal(object{"changes": []object{{"add": object{"records": []object{record}}}}})
				status, answer := send(t, d, http.MethodPatch, e.Path, string(body))
				if status != http.StatusOK {
					t.Fatalf("seeding %v: %d %v", record, status, answer)
				}
				ids[record["id"].(string)] = objects(answer, "records")[0]["id"].(string)
			}
			seen[record["id"]] = true
		}
	}
	return ids
}
