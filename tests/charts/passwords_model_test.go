package charts

import (
	"maps"
	"slices"
	"strings"
)

// A password is what the model knows of one generated value.
type password struct {
	// values are those that its places may hold, oldest first. There are several only while a change is unfinished.
	values []string
	// reached is the index of the value that its own Secret was last seen with. That never goes back.
	reached int
	// mayChange counts the new values that --regenerate has allowed, and that have not been seen yet.
	mayChange int
	// recorded says that the record must have the value, so that it outlives its places.
	recorded bool
}

// A model follows the passwords of one release from the outside.
type model struct {
	*trial
	passwords map[string]*password
	owners    map[string]string // the password that each value was first seen in
}

// valuesIn returns the live values of a password, by field.
func valuesIn(live fields, name string) map[string]string {
	values := map[string]string{}
	for _, p := range allPlaces() {
		if text, ok := live[p.field]; ok && p.password == name {
			values[p.field] = strings.TrimSuffix(strings.TrimPrefix(text, p.prefix), p.suffix)
		}
	}
	return values
}

// observe holds the cluster to the model after any step. After a successful update all changes must be finished.
func (m *model) observe(live fields, updated bool) {
	for _, home := range allPlaces() {
		name := home.password
		if home != keyOf(name) {
			continue
		}
		values, p := valuesIn(live, name), m.passwords[name]
		if len(values) == 0 {
			if p != nil && !p.recorded {
				delete(m.passwords, name) // It is nowhere any more, so a new one is right.
			}
			continue
		}
		if p == nil {
			p = &password{mayChange: 1}
			m.passwords[name] = p
		}
		for _, field := range slices.Sorted(maps.Keys(values)) {
			m.see(name, field, values[field])
		}
		distinct := slices.Compact(slices.Sorted(maps.Values(values)))
		if updated && len(distinct) > 1 {
			m.fail("The copies of a password differ.", "%q", values)
		}
		if updated {
			*p = password{values: distinct, recorded: true}
		}
	}
}

func (m *model) see(name, field, value string) {
	p := m.passwords[name]
	if owner := m.owners[value]; owner != "" && owner != name {
		m.fail("A password has moved to another field.", "%s holds the value of %s", field, owner)
	}
	m.owners[value] = name
	isHome, index := field == keyOf(name).field, slices.Index(p.values, value)
	if index < 0 || isHome && index < p.reached {
		if p.mayChange == 0 {
			m.fail("A password has changed, though no --regenerate named it.", "%s holds %.40q, and not %.40q",
				field, value, p.values[p.reached:])
		}
		p.mayChange--
		p.values = append(slices.DeleteFunc(p.values, func(v string) bool { return v == value }), value)
		index = len(p.values) - 1
	}
	if isHome {
		p.reached = index
	}
}

// named returns the passwords that a value of --regenerate stands for.
func named(target string) (names []string) {
	address, key, _ := strings.Cut(target, ":")
	parts := strings.Split(address, "/")
	kind, _, _ := strings.Cut(parts[0], ".")
	for _, p := range allPlaces() {
		inObject := len(parts) == 1 || strings.HasPrefix(p.field, kind+"/"+parts[len(parts)-1]+" ")
		// A certificate and its key go together.
		if inObject && (key == "" || kind != "Secret" || strings.HasSuffix(p.field, "/"+key) ||
			p.password == certificateKey) {
			names = append(names, p.password)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (m *model) allowChange(target string) {
	for _, name := range named(target) {
		if p := m.passwords[name]; p != nil {
			p.mayChange++
		}
	}
}

// distrustRecord notes that the record may be gone or out of date.
func (m *model) distrustRecord() {
	for _, p := range m.passwords {
		p.recorded = false
	}
}

func (m *model) checkHidden(r *run) {
	for value, name := range m.owners {
		if strings.Contains(r.output(), value) {
			m.fail("A run printed a password.", "%s is in:\n%s", name, r.output())
		}
	}
}
