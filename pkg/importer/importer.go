// Package importer turns the files and the state of other tools into specs: kops, salt, Helm, helmfile, Flux, Argo CD
// and DNS zones.
//
// An importer asks for the values that it knows (value.go) and sets them in a draft (draft.go), which is
// validated before it is returned. What it never asked for is listed by key and never by value: that is
// what keeps passwords and tokens out of the spec, the notes and the errors.
package importer

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// File is a file to import, or one that an imported spec names.
type File struct {
	Name string
	Data []byte
}

// Options hold what the files do not say. Each wins over what they do say.
type Options struct {
	Name, Zone string
	Params     map[string]string
}

// Result is a spec, and what its reader must know.
type Result struct {
	Spec []byte
	// Files may hold secrets, and are not to be printed.
	Files []File
	// Notes say what was changed or assumed, and LeftOut what has no place in the spec.
	Notes, LeftOut []string
}

// conversion is the state of one import.
type conversion struct {
	Options
	draft
	result     Result
	errs       []error
	asked      map[*yaml.Node]bool // keys that the importer has dealt with
	usedParams map[string]bool
	references *references // nil for a format that has none
}

func newConversion(options Options) (*conversion, error) {
	var err error
	if options.Name != "" {
		if options.Name, err = dnsname.Host(options.Name); err != nil {
			return nil, fmt.Errorf("--name: %w", err)
		}
	}
	if options.Zone != "" {
		if options.Zone, err = dnsname.Host(options.Zone); err != nil {
			return nil, fmt.Errorf("--zone: %w", err)
		}
	}
	flags := map[string]string{"metadata.name": "--name gives another name",
		"spec.dns.zone": "--zone gives another zone"}
	return &conversion{Options: options, draft: draft{flags: flags}, asked: map[*yaml.Node]bool{},
		usedParams: map[string]bool{}}, nil
}

// defaultName names a cluster of which the input says nothing.
func (c *conversion) defaultName() {
	if c.Name == "" {
		c.Name = "cluster.example.com"
		c.note("the cluster is named %s: change that before the first update, which marks objects with it, or "+
			"import with --name", c.Name)
	}
}

// documents returns a value for each document of the files.
func (c *conversion) documents(files ...File) ([]value, error) {
	var documents []value
	for _, file := range files {
		nodes, err := yamlfile.Parse(file.Name, file.Data)
		if err != nil {
			return nil, err
		}
		if len(nodes) == 0 {
			return nil, fmt.Errorf("%s: the file is empty: is it the right file?", file.Name)
		}
		for _, node := range nodes {
			document := value{c: c, file: file.Name, line: node.Line, layers: []layer{{file.Name, node}}}
			if version := document.peek("apiVersion"); version.exists() && version.node().Value == v1.APIVersion {
				return nil, fmt.Errorf("%s is a clusterctl spec already: use it with `clusterctl update -f %[1]s`",
					file.Name)
			}
			documents = append(documents, document)
		}
	}
	return documents, nil
}

func (c *conversion) note(format string, args ...any) {
	c.result.Notes = append(c.result.Notes, fmt.Sprintf(format, args...))
}

func (c *conversion) param(key string) (string, bool) {
	text, found := c.Params[key]
	c.usedParams[key] = true
	return text, found
}

// require returns what --param or else the file says, where the spec cannot do without it.
func (c *conversion) require(v value, key, placeholder string) string {
	if text, found := c.param(key); found {
		v.dismiss()
		return text
	}
	errs := len(c.errs)
	text := v.text()
	if text == "" && len(c.errs) == errs {
		v.fail("is not set: give it with --param %s=%s", key, placeholder)
	}
	return text
}

func (c *conversion) start(name string, from value) {
	c.set(from, v1.APIVersion, "apiVersion")
	c.set(from, v1.Kind, "kind")
	c.set(from, name, "metadata", "name")
}

// setZone publishes the API's records in a zone.
func (c *conversion) setZone(name, zone string, from value) {
	if name != "" && !dnsname.Within(name, zone) {
		c.errs = append(c.errs,
			fmt.Errorf("the cluster's name %s is outside the zone %s: give another --name or --zone", name, zone))
	}
	c.set(from, zone, "spec", "dns", "zone")
	c.set(from, section{}, "spec", "api")
}

var versionPattern = regexp.MustCompile(`(?:^|[/vV])1\.(\d{1,3})\b`)

// setVersion carries a Kubernetes version over if it is still supported, and reports whether it is.
func (c *conversion) setVersion(version value) bool {
	text := version.text()
	match := versionPattern.FindStringSubmatch(text)
	if match == nil {
		if text != "" {
			version.leaveOut("it is not a version like 1.34")
		}
		return false
	}
	if minor, _ := strconv.Atoi(match[1]); minor < v1.OldestMinor { // the pattern allows only three digits
		version.leaveOut("Kubernetes 1.%d is not supported; the spec assumes 1.%d until you set kubernetes.version",
			minor, v1.OldestMinor)
		return false
	}
	c.set(version, "1."+match[1], "spec", "kubernetes", "version")
	return true
}

func (c *conversion) setClusterDomain(from value) string {
	const usual = "cluster.local"
	domain := from.domain()
	if domain == "" || domain == usual {
		return usual
	}
	c.set(from, domain, "spec", "kubernetes", "clusterDomain")
	return domain
}

// setServiceRange takes a range as the API server does, which ignores the bits past the prefix. The parameter names it.
func (c *conversion) setServiceRange(from value, cidr, param string) {
	if prefix, err := netip.ParsePrefix(cidr); err == nil && prefix != prefix.Masked() {
		cidr = prefix.Masked().String()
		from.note("is taken as %s, as the API server would", cidr)
	}
	c.set(from, cidr, "spec", "kubernetes", "serviceCIDR")
	c.flags["spec.kubernetes.serviceCIDR"] = "--param " + param + "=CIDR gives another range"
	c.flags["spec.addons.clusterDNS.clusterIP"] = c.flags["spec.kubernetes.serviceCIDR"]
}

func (c *conversion) finish() (*Result, error) {
	if len(c.errs) == 0 {
		c.result.Spec, c.errs = c.validSpec()
	}
	if len(c.errs) > 0 {
		return nil, errors.Join(c.errs...)
	}
	for _, key := range slices.Sorted(maps.Keys(c.Params)) {
		if !c.usedParams[key] {
			c.note("--param %s was not needed", key)
		}
	}
	return &c.result, nil
}
