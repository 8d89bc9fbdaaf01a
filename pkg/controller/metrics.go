package controller

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/clusterctl/clusterctl/pkg/health"
)

type metrics struct {
	registry                   *prometheus.Registry
	drifted, missing, unready  *addonGauge
	failed                     *addonGauge
	repairs                    *prometheus.CounterVec
	errors                     prometheus.Counter
	leader, revision, lastGood prometheus.Gauge
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector())
	const prefix = "clusterctl_"
	with := promauto.With(m.registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	byAddon := func(name, help string) *addonGauge {
		return &addonGauge{
			GaugeVec: with.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{"addon"}),
		}
	}
	m.drifted = byAddon("drifted_tasks", "Tasks that differ from the revision, and are left so.")
	m.missing = byAddon("missing_tasks", "Tasks whose object or record set is gone, and is not put back.")
	m.unready = byAddon("unready_tasks", "Objects that exist and are not ready.")
	m.failed = byAddon("failed_addons", "1 for an addon that is not repaired, since its last run did not succeed.")
	m.repairs = with.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "repairs_total", Help: "Repairs that were written.",
	}, []string{"addon"})
	m.errors = with.NewCounter(prometheus.CounterOpts{
		Name: prefix + "errors_total", Help: "Passes, listings and other requests that failed.",
	})
	m.leader = gauge("leader", "1 on the replica that leads.")
	m.revision = gauge("revision", "The revision that is held, or 0.")
	m.lastGood = gauge("last_success_timestamp_seconds",
		"When a pass last held the cluster to its revision without an error.")
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// labelOf returns an addon's name or, for record sets, one that no addon can have.
func labelOf(addon string) string { return cmp.Or(addon, "(dns)") }

// addonGauge has a series for each addon, which no scrape finds missing while they are set.
type addonGauge struct {
	*prometheus.GaugeVec
	last map[string]int
}

func (g *addonGauge) set(counts map[string]int) {
	for addon, count := range counts {
		g.WithLabelValues(addon).Set(float64(count))
	}
	for addon := range g.last {
		if _, stays := counts[addon]; !stays {
			g.DeleteLabelValues(addon)
		}
	}
	g.last = counts
}

// setPass takes the findings of a revision, which may be nil.
func (m *metrics) setPass(h *desiredRevision, findings []finding, good bool) {
	drifted, missing, failed, revision := map[string]int{}, map[string]int{}, map[string]int{}, 0
	if h == nil {
		m.unready.set(nil)
	} else {
		for label := range h.labels {
			drifted[label], missing[label], failed[label] = 0, 0, 0
			m.repairs.WithLabelValues(label)
		}
		for _, addon := range h.unhealthy {
			failed[labelOf(addon)] = 1
		}
		revision = h.revision.Number
	}
	for _, found := range findings {
		if found.missing {
			missing[labelOf(found.addon)]++
		} else {
			drifted[labelOf(found.addon)]++
		}
	}
	m.drifted.set(drifted)
	m.missing.set(missing)
	m.failed.set(failed)
	m.revision.Set(float64(revision))
	if good {
		m.lastGood.SetToCurrentTime()
	}
}

func (m *metrics) setUnready(cluster *health.Cluster, findings []finding) {
	missing, counts := map[string]bool{}, map[string]int{}
	for _, found := range findings {
		missing[string(found.address)] = found.missing
	}
	for _, addon := range cluster.Addons {
		counts[addon.Name] = 0
		for _, problem := range addon.Problems {
			if !missing[problem.Address] {
				counts[addon.Name]++
			}
		}
	}
	m.unready.set(counts)
}

func (m *metrics) resign() {
	m.leader.Set(0)
	m.setPass(nil, nil, false)
}
