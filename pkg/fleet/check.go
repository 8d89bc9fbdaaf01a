package fleet

import (
	"errors"
	"fmt"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// maxMistakes is how many are listed. One slip in a layer can set every member against the first.
const maxMistakes = 20

// checker finds what two members cannot both have.
type checker struct {
	taken   map[[2]string]*Member // by field and value
	records map[string][]wantedRecord
	errs    []error
}

type wantedRecord struct {
	*dns.RecordSet
	by *Member
}

// check covers every member, also those that a run leaves out.
func (f *Fleet) check() error {
	c := checker{taken: map[[2]string]*Member{}, records: map[string][]wantedRecord{}}
	for _, m := range f.Members {
		if len(c.errs) >= maxMistakes {
			return errors.Join(append(c.errs[:maxMistakes],
				fmt.Errorf("%s: stopped after %d errors", f.File.Name, maxMistakes))...)
		}
		cluster := m.Spec.Cluster
		if !c.take(m, "metadata.name", m.Name) {
			continue // all else follows from that
		}
		c.take(m, "spec.ownerID", cluster.Spec.OwnerID)
		if m.context() != "" {
			c.take(m, "spec.kubernetes.context", m.context())
		} else if cluster.Spec.Kubernetes != nil {
			c.errorf(m, "names no context, as each member of a fleet must: set spec.kubernetes.context in %s",
				m.input.Name)
		}
		c.takeRecords(m)
	}
	return errors.Join(c.errs...)
}

func (c *checker) errorf(m *Member, format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf("%s: %s %s", m.input.Member.Source(), m.Name, fmt.Sprintf(format, args...)))
}

func (c *checker) take(m *Member, field, value string) bool {
	other := c.taken[[2]string{field, value}]
	if other == nil {
		c.taken[[2]string{field, value}] = m
		return true
	}
	c.errorf(m, "has the same %s, %q, as the member at %s: give each its own (%s)", field, value,
		other.input.Member.Source(), m.Spec.Cluster.Source(field))
	return false
}

func (c *checker) takeRecords(m *Member) {
	records, err := model.Records(m.Spec.Cluster)
	if err != nil {
		c.errs = append(c.errs, err)
		return
	}
	for _, record := range records {
		if c.fits(m, record) {
			c.records[record.Name] = append(c.records[record.Name], wantedRecord{record, m})
		}
	}
}

func (c *checker) fits(m *Member, record *dns.RecordSet) bool {
	for _, other := range c.records[record.Name] {
		if other.by != m && (other.Type == record.Type || other.Type == dnsname.CNAME || record.Type == dnsname.CNAME) {
			c.errorf(m, "wants the %s record of %s (%s), and %s its %s record (%s), but only one can have it: leave "+
				"it to one, or put a variable in its name",
				record.Type, record.Name, record.Source, other.by.Name, other.Type, other.Source)
			return false
		}
	}
	return true
}
