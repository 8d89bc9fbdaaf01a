package decode

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

// StructField is a field of a struct, with its key in YAML.
type StructField struct {
	reflect.StructField
	Key string
}

func (f StructField) Required() bool { return f.Tag.Get("required") == "true" }

// IsSection reports whether the field is on by being present.
func (f StructField) IsSection() bool {
	return f.Type.Kind() == reflect.Pointer && HasFields(f.Type.Elem())
}

// FieldsOf lists the fields of a struct that a spec can set, with those of embedded structs.
func FieldsOf(t reflect.Type) []StructField {
	var fields []StructField
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			fields = append(fields, StructField{f, key})
		}
	}
	return fields
}

func KeysOf(fields []StructField) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.Key
	}
	return keys
}

// HasFields reports whether t is a struct that is read field by field, not one that is written as a single value.
func HasFields(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[netip.Addr]() && t != reflect.TypeFor[netip.Prefix]() &&
		t != reflect.TypeFor[resource.Quantity]()
}

func ChoicesOf(tag reflect.StructTag) []string {
	return strings.FieldsFunc(tag.Get("enum"), func(r rune) bool { return r == ',' })
}

// meantField returns the field that an unknown key is a misspelling of, or another tool's word for, or "".
func meantField(key string, keys []string) string {
	synonym := map[string]string{
		"coredns": "clusterDNS", "kubedns": "clusterDNS", "headlamp": "dashboard", "dnszone": "zone", "ip": "address",
		"host": "address", "data": "values", "etcd": "etcdClusters", "etcdmembers": "members",
		"masterpublicname": "publicName", "serviceclusteriprange": "serviceCIDR", "upstreamnameservers": "upstreams",
		"args": "extraArgs", "file": "path",
	}[suggest.Fold(key)]
	if slices.Contains(keys, synonym) {
		return synonym
	}
	return suggest.Closest(key, keys)
}

// suggestField is the remedy for an unknown key, which may be a right one at the wrong indentation.
func suggestField(at field.Field, key string, keys []string) string {
	if meant := meantField(key, keys); meant != "" {
		return suggest.Remedy(meant, keys)
	}
	homes := homesOf(key, "", at.Type)
	nearby := slices.DeleteFunc(slices.Clone(homes), func(home string) bool {
		return !strings.HasPrefix(at.Path, home) && at.At(home).Parent().Path != at.Path
	})
	if len(nearby) > 0 {
		homes = nearby
	}
	switch {
	case len(homes) != 1:
		return suggest.Remedy(key, keys)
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
	if !HasFields(t) {
		return nil
	}
	var homes []string
	for _, f := range FieldsOf(t) {
		if f.Key == key {
			homes = append(homes, path)
		}
		homes = append(homes, homesOf(key, strings.TrimPrefix(path+"."+f.Key, "."), f.Type)...)
	}
	return homes
}
