package reader

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	kubejson "k8s.io/apimachinery/pkg/util/json"
)

func TestTheCacheGivesWhatParsingGives(t *testing.T) {
	large := "# " + strings.Repeat("x", fewestCachedBytes)
	const thing = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a, lables: {}}\n" +
		"spec:\n  numbers: [1, 1.5, 9007199254740993, 18446744073709551615]\n  none: null\n"
	const list = "---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: b}VALUES}]}"
	entries, hits := map[string][]byte{}, 0
	cache := &Cache{
		Get: func(digest []byte, into any) bool {
			found := kubejson.Unmarshal(entries[string(digest)], into) == nil
			if found {
				hits++
			}
			return found
		},
		Put: func(digest []byte, value any) { entries[string(digest)], _ = json.Marshal(value) },
	}
	read := func(text string, cache *Cache) (described []any) {
		objects, err := (&Reader{Files: fstest.MapFS{"a.yaml": {Data: []byte(text)}}}).Read(
			Path{Name: "a.yaml", Shown: "a.yaml", Cache: cache})
		if err != nil {
			t.Fatal(err)
		}
		for _, o := range objects {
			described = append(described, o.Object, o.Source, o.Warnings, o.InList, o.Locate("/spec/none"))
		}
		return described
	}
	for _, c := range []struct {
		text string
		hits int
	}{
		{thing + large + "\n" + strings.Replace(list, "VALUES", "", 1), 1},
		{"\n" + thing + large, 1},
		{thing + large, 1},
		{thing, 0},
		{thing + large + "\n" + strings.Replace(list, "VALUES", ", stringData: {password: hush}", 1), 0},
	} {
		hits = 0
		want := read(c.text, nil)
		for range 2 {
			if got := read(c.text, cache); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		if hits != c.hits {
			t.Errorf("%.200s: the cache served %d times, want %d", c.text, hits, c.hits)
		}
	}
}
