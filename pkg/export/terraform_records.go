package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
)

const recordResource = "scaleway_domain_record"

// recordValue is one value of a record set, which the provider holds as one resource.
type recordValue struct {
	name, data string
	priority   uint32
	// match is what the provider looks for to learn a new record's id. It takes the first record that starts with it.
	match   string
	address string
}

func (m *module) addRecord(record *dns.RecordSet, dependencies []string) {
	meta := record.Meta()
	_, address := label(meta.Key)
	if record.API && !m.apiNames[record.Name] {
		m.apiNames[record.Name] = true
		m.guardAddresses(record)
	}
	var ignore []ignored
	if record.Placeholder {
		ignore = append(ignore, ignored{"data, ttl", "A placeholder: the real address that replaces it must stay."})
	}
	name := dnsname.Relative(record.Name, record.Zone)
	zoneTwice := dnsname.Within(name, record.Zone)
	if zoneTwice {
		// With its own address, it replaces a record that the short name has put in the wrong place.
		name, address = record.Name+".", address+"/full"
		ignore = append(ignore, ignored{
			"name", "The provider takes the zone's name off what it reads back a second time.",
		})
	}
	set := []string{
		"dns_zone = " + hclString(record.Zone), "name = " + hclString(name),
		"type = " + hclString(string(record.Type)), "ttl = " + hclValue(record.TTL),
	}
	if record.ValuesFrom != "" {
		_, source := label(record.ValuesFrom)
		meaning := fmt.Sprintf("the address of the Service %s, once it has one", source)
		if record.FromNodes {
			addressType, selector, _ := strings.Cut(source, "/")
			meaning = fmt.Sprintf("each %s of that family among the ready nodes that match %s", addressType, selector)
			m.note("%s: Terraform does not follow nodes: pass their addresses in its variable", meta.Key)
		}
		values := m.variable("values/"+record.Name+"/"+string(record.Type),
			fmt.Sprintf("Values of %s: %s", meta.Key, meaning), "type = list(string)")
		data := "data = each.value"
		if record.Type.IsAlias() { // without its final dot, a host name would get the zone appended
			data = `data = "${trimsuffix(each.value, ".")}."`
		}
		m.resource(meta.Key, recordResource, m.names.name(address),
			[]string{"for_each = toset(" + values + ")", ""}, set, []string{
				data,
			}, metaArguments(meta, dependencies, ignore))
	}

	var prefixes []recordValue // each of them starts the next
	for _, value := range m.valuesOf(record, address, !zoneTwice) {
		for len(prefixes) > 0 && !strings.HasPrefix(value.match, prefixes[len(prefixes)-1].match) {
			prefixes = prefixes[:len(prefixes)-1]
		}
		lines, after, ignore := []string{
			"data = " + hclString(value.data),
		}, slices.Clip(dependencies), slices.Clip(ignore)
		if len(prefixes) > 0 {
			shorter := prefixes[len(prefixes)-1]
			after = append(after, shorter.address)
			if shorter.match == value.match {
				m.note("%s: the provider cannot tell two values apart, and may give both one id: import %s rather "+
					"than let it be created",
					meta.Key, value.name)
			}
		}
		if record.Type == dnsname.MX || record.Type == dnsname.SRV {
			lines = append(lines, "priority = "+hclValue(value.priority))
		}
		if strings.HasPrefix(value.data, `"`) {
			ignore = append(ignore, ignored{"data", "The provider reads the text back without its outer quotes."})
		}
		value.address = m.resource(meta.Key, recordResource, value.name, set, lines, metaArguments(meta, after, ignore))
		prefixes = append(prefixes, value)
	}
}

// guardAddresses has Terraform refuse a plan that puts the placeholder in the place of a name's addresses. The records
// cannot object themselves, since their blocks leave the configuration along with the addresses.
func (m *module) guardAddresses(record *dns.RecordSet) {
	lines := []string{"# This notes in the state that the name has real addresses.", "count = 1"}
	if record.Placeholder {
		lines = []string{"count = 0", "", hclBlock("lifecycle",
			"# If this stops a plan, the placeholder would replace real addresses: state them under spec.api again.",
			"prevent_destroy = true")}
	}
	m.resources = append(m.resources,
		hclBlock(fmt.Sprintf(`resource "terraform_data" %q`, valueName("real_addresses", record.Name)), lines...)+"\n")
}

// valuesOf returns the values as the provider wants them, each after those that are a prefix of it.
func (m *module) valuesOf(record *dns.RecordSet, address string, moved bool) []recordValue {
	var values []recordValue
	for i, text := range record.Values {
		value := recordValue{data: text}
		data, priority := scaleway.Data(record.Type, text)
		switch {
		case record.Type == dnsname.MX:
			_, value.data, _ = strings.Cut(text, " ")
		case record.Type == dnsname.TXT && strings.ContainsAny(text, `"\`):
			value.data = data // the server would escape it, and the provider then not find it
		}
		value.priority, value.match = priority, strings.ToLower(strings.Trim(value.data, `"`))

		byPosition := address
		if i > 0 {
			byPosition = fmt.Sprintf("%s/%d", address, i+1)
		}
		// A set that can have only one value is named without it, so that a new value is an update in place.
		if value.name = m.names.name(byPosition); !record.Type.IsAlias() && !record.Placeholder {
			from := value.name
			if value.name = valueName(address, text); moved {
				m.moves = append(m.moves,
					hclBlock("moved", "from = "+recordResource+"."+from, "to = "+recordResource+"."+value.name)+"\n")
			}
		}
		values = append(values, value)
	}
	slices.SortStableFunc(values, func(a, b recordValue) int { return cmp.Compare(a.match, b.match) })
	return values
}
