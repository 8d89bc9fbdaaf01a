package v1

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// suggest returns the remedy for a word that is not among the choices.
func suggest(word string, choices []string) string {
	if choice := closest(word, choices); choice != "" {
		return fmt.Sprintf("did you mean %q?", choice)
	}
	const mostListed = 30
	if len(choices) > mostListed {
		choices = append(choices[:mostListed:mostListed], "...")
	}
	return "use one of " + strings.Join(choices, ", ")
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

// closest returns the choice that word is likely a misspelling of, or "".
func closest(word string, choices []string) string {
	const mostCompared = 500
	if len(word) > maxKey || len(choices) > mostCompared {
		return ""
	}
	word = withoutSeparators.Replace(strings.ToLower(word))
	best, least := "", min((len(word)+3)/4, 3)+1
	for _, choice := range choices {
		plain := withoutSeparators.Replace(strings.ToLower(choice))
		distance := levenshtein.Distance(word, plain, nil)
		if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(plain)))) {
			distance = 1 // two letters swapped
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}

// meantField returns the field that an unknown key is a misspelling of, or another tool's word for, or "".
func meantField(key string, keys []string) string {
	synonym := map[string]string{
		"coredns": "clusterDNS", "kubedns": "clusterDNS", "headlamp": "dashboard", "dnszone": "zone", "ip": "address", "host": "address",
		"data": "values", "etcd": "etcdClusters", "etcdmembers": "members", "masterpublicname": "publicName",
		"serviceclusteriprange": "serviceCIDR", "upstreamnameservers": "upstreams", "args": "extraArgs", "file": "path",
	}[strings.ToLower(withoutSeparators.Replace(key))]
	if slices.Contains(keys, synonym) {
		return synonym
	}
	return closest(key, keys)
}

// suggestField is suggest for an unknown key, which may be a right one at the wrong indentation.
func suggestField(at field, key string, keys []string) string {
	if meant := meantField(key, keys); meant != "" {
		return suggest(meant, keys)
	}
	homes := homesOf(key, "", at.problems.kind)
	nearby := slices.DeleteFunc(slices.Clone(homes), func(home string) bool {
		return !strings.HasPrefix(at.path, home) && parentPath(home) != at.path
	})
	if len(nearby) > 0 {
		homes = nearby
	}
	switch {
	case len(homes) != 1:
		return suggest(key, keys)
	case homes[0] == "":
		return "it belongs at the top of the file, with no indentation"
	}
	return "it belongs under " + homes[0]
}

// homesOf returns the paths of the sections that have a field with this key.
func homesOf(key, path string, t reflect.Type) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if !hasFields(t) {
		return nil
	}
	var homes []string
	for _, f := range fieldsOf(t) {
		if f.key == key {
			homes = append(homes, path)
		}
		homes = append(homes, homesOf(key, strings.TrimPrefix(path+"."+f.key, "."), f.Type)...)
	}
	return homes
}
