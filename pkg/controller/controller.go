// Package controller holds a cluster to its last applied revision. It only repeats a run: each pass plans
// for that revision, and policy.go cuts the plan down to what may be repaired without a person.
//
//	watch.go ──▶ schedule.go ──▶ loop.go ──▶ pass.go: preview; then lock, plan and execute, if there is a repair
//	zone.go  ──▶                    └──────▶ report.go: metrics, Events, the log, the Lease's status
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
)

// Config is all that a controller is told. What it holds, it reads from the cluster.
type Config struct {
	Kubeconfig, Context string
	// ForceConflicts also puts back what someone has set.
	ForceConflicts bool
	// DNSInterval is the time between two listings of the zone.
	DNSInterval time.Duration
	// Listener, if set, serves /metrics, /healthz and /readyz.
	Listener net.Listener
	Log      *slog.Logger
}

type controller struct {
	Config
	connection     kube.Connection
	reader, writer *kubeapi.Client
	metrics        *metrics
	// reached is set once the API server has answered, whoever leads.
	reached atomic.Bool
	status  atomic.Pointer[state.Status]
}

// Run stands for election, and repairs while it leads, until ctx ends. No outage ends it.
func Run(ctx context.Context, config Config) (err error) {
	c := &controller{Config: config, metrics: newMetrics()}
	if c.connection, c.reader, c.writer, err = connect(config.Kubeconfig, config.Context,
		"clusterctl-controller"); err != nil {
		return err
	}
	c.reader = c.reader.Impatient() // the loop asks again by itself
	if c.Listener != nil {
		defer c.serve()()
	}
	host, _ := os.Hostname() // only a hint for people
	identity := fmt.Sprintf("%s%s pid %d", state.HolderPrefix, host, os.Getpid())
	for ; ctx.Err() == nil; kubeapi.Sleep(ctx, time.Second) {
		if err := c.lead(ctx, identity); err != nil && ctx.Err() == nil {
			c.metrics.errors.Inc()
			c.Log.Error("Not leading", "error", err)
		}
	}
	return nil
}

func connect(
	kubeconfig, context, manager string,
) (connection kube.Connection, reader, writer *kubeapi.Client, err error) {
	if connection, err = kube.LoadConnection(kubeconfig, context); err != nil {
		return connection, nil, nil, fmt.Errorf("%w: %w", kubeapi.ErrNoConnection, err)
	}
	reader, writer, err = kubeapi.NewClients(connection.Config, manager)
	return connection, reader, writer, err
}

// lead waits for the Lease, and runs the loop for as long as it has it.
func (c *controller) lead(ctx context.Context, identity string) error {
	c.status.Store(&state.Status{Waiting: "its first pass is under way"})
	leadership, held, err := lease.Acquire(ctx, c.writer, lease.Options{
		Namespace: metav1.NamespaceSystem, Name: lease.Controller, Identity: identity, Timeout: math.MaxInt64,
		Annotations: func() map[string]any { return c.status.Load().Annotations() },
		Waiting: func(leader lease.Holder) {
			c.reached.Store(true)
			c.Log.Info("Standing by", "leader", leader.Name)
		},
	})
	if err != nil {
		return err
	}
	c.reached.Store(true)
	c.Log.Info("Leading", "identity", identity)
	c.metrics.leader.Set(1)
	newLoop(c, leadership).run(held)
	c.metrics.resign()
	return errors.Join(context.Cause(held), leadership.Release(ctx))
}

// serve answers the probes whether or not this replica leads, or a rolling update would never end. A failed pass is
// for the metrics to tell: a restart would not mend it.
func (c *controller) serve() (stop func()) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", c.metrics.handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !c.reached.Load() {
			http.Error(w, "the API server has not answered yet", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(c.Listener) }) // it ends with Close
	c.Log.Info("Serving metrics", "address", c.Listener.Addr().String())
	return func() { _ = server.Close(); serving.Wait() }
}

func (c *controller) options() run.Options {
	return run.Options{Kubeconfig: c.Kubeconfig, Context: c.Context}
}
