package inventory

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

// stored has every key of format 1.
const stored = `{"version":1,"owner":"prod","zone":"example.com","kinds":{"ConfigMap":{"version":"v1","namespaces":["a","c"]},` +
	`"Namespace":{"version":"v1"}},"finishedJobs":{"Job.batch/a/once":"digest"},"traces":"fE4jw7U=","unready":"fE4jw7U="}`

func read(t *testing.T) *Inventory {
	t.Helper()
	inv := &Inventory{}
	if err := json.Unmarshal([]byte(stored), inv); err != nil {
		t.Fatal(err)
	}
	return inv
}

func text(inv *Inventory) string {
	data, _ := json.Marshal(inv)
	return string(data)
}

func TestWideningLosesNothingAndLeavesTheOriginal(t *testing.T) {
	inv := read(t)
	if !inv.Existed.Has("ConfigMap/stored-format/settings") || inv.Unready.Has("ConfigMap/a/other") {
		t.Errorf("got %+v", inv)
	}
	wider := inv.Widened("prod", inv.AllZones())
	if text(wider) != strings.Replace(stored, `"zone":"example.com"`, `"zones":[{"zone":"example.com"}]`, 1) {
		t.Errorf("got %s", text(wider))
	}
	wider.Add(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, "b", "", "a")
	wider.Unready.Add("ConfigMap/a/other")
	if got := fmt.Sprint(wider.Kinds["ConfigMap"].Namespaces); got != "[a b c]" || text(inv) != stored {
		t.Errorf("got %s, from %s", got, text(inv))
	}
}

func TestTheOneZoneOfAnEarlierReleaseIsKept(t *testing.T) {
	inv := read(t)
	want := `{"version":1,"owner":"prod","zones":[{"zone":"example.com"}],"kinds":{}}`
	if got := text(inv.Next("prod", inv.AllZones())); got != want {
		t.Errorf("got %s", got)
	}
}

func TestFiftyThousandAddressesFitAConfigMap(t *testing.T) {
	inv := read(t).Next("prod", nil)
	for i := range 50_000 {
		address := upup.Key(fmt.Sprint("Deployment.apps/a-long-namespace/a-long-name-", i))
		inv.Existed.Add(address)
		inv.Unready.Add(address)
	}
	if size := len(text(inv)); size > 1<<20 {
		t.Errorf("it takes %d bytes", size)
	}
}
