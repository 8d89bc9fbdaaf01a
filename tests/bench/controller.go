package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	followingSpec = spec + `  dns:
    zone: example.com
    records:
      - {name: shop.example.com, type: A, valuesFrom: {service: default/balancer}}
      - {name: edge.example.com, type: A, valuesFrom: {nodes: {addressType: ExternalIP, selector: edge}}}
`
	balancerPath, nodePath = "/api/v1/namespaces/default/services", "/api/v1/nodes"
)

// controlled is a stage with the workload applied, and a controller that holds it.
type controlled struct {
	*stage
	objects int
	address string // of its metrics
	process *exec.Cmd
}

func underController(
	ctx context.Context, programs map[string]string, objects int, measure func(*controlled) error,
) error {
	return onFleet(ctx, programs, []string{"sandbox"}, func(s *stage) (err error) {
		c := &controlled{stage: s, objects: objects}
		if s.client, err = newClient(s.sandbox.RESTConfig()); err != nil {
			return err
		}
		create := func(path, body string) error {
			return s.client.Post().AbsPath(path).Body([]byte(body)).Do(ctx).Error()
		}
		err = errors.Join(
			create("/api/v1/namespaces", `{"metadata": {"name": "`+namespace+`"}}`),
			create(balancerPath,
				`{"metadata": {"name": "balancer"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}`),
			create(nodePath, `{"metadata": {"name": "edge", "labels": {"edge": ""}}}`),
			c.moveService(ctx, "192.0.2.1"), c.moveNode(ctx, "192.0.2.1"),
			writeWorkload(s.dir, objects, 0), writeFiles(s.dir, map[string][]byte{
				"cluster.yaml": []byte(followingSpec),
			}),
		)
		if err != nil {
			return err
		}
		if _, err := s.run(ctx, trial{tool: "clusterctl", args: install["clusterctl"]},
			s.sandbox.Kubeconfig); err != nil {
			return err
		}
		if err := c.start(ctx); err != nil {
			return err
		}
		defer c.stop()
		if _, err := timeUntil(ctx, func() bool {
			return c.metric(ctx, "clusterctl_last_success_timestamp_seconds") > 0
		}); err != nil {
			return fmt.Errorf("waiting for the controller's first pass: %w", err)
		}
		return measure(c)
	})
}

func (c *controlled) start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.address = listener.Addr().String()
	c.process = exec.CommandContext(ctx, c.programs["clusterctl"], "controller", "--metrics-address", c.address)
	c.process.Env, c.process.Dir = c.sandbox.Env(), c.dir
	return errors.Join(listener.Close(), c.process.Start())
}

func (c *controlled) stop() {
	if c.process.ProcessState == nil {
		_ = c.process.Process.Signal(os.Interrupt) // it may have ended
		_ = c.process.Wait()
	}
}

func (c *controlled) moveService(ctx context.Context, address string) error {
	return c.patchStatus(ctx, balancerPath+"/balancer", `{"loadBalancer": {"ingress": [{"ip": "`+address+`"}]}}`)
}

func (c *controlled) moveNode(ctx context.Context, address string) error {
	return c.patchStatus(ctx, nodePath+"/edge", `{"addresses": [{"type": "ExternalIP", "address": "`+address+
		`"}], "conditions": [{"type": "Ready", "status": "True"}]}`)
}

func (c *controlled) patchStatus(ctx context.Context, path, status string) error {
	return c.client.Patch(types.MergePatchType).AbsPath(path, "status").Body([]byte(`{"status": ` + status + `}`)).
		Do(ctx).Error()
}

// metric returns 0 for one that cannot be had.
func (c *controlled) metric(ctx context.Context, name string) float64 {
	// The address is a listener's.
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.address+"/metrics", nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	_, rest, _ := strings.Cut(string(body), "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

func timeUntil(ctx context.Context, holds func() bool) (time.Duration, error) {
	began := time.Now()
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 5*time.Minute, true,
		func(context.Context) (bool, error) { return holds(), nil })
	return time.Since(began), err
}

// timeRepair deletes the ConfigMap of one application, and waits until it is back.
func (c *controlled) timeRepair(ctx context.Context, application int) (time.Duration, error) {
	path := kinds[1].path + "/" + nameOf(application*len(kinds)%c.objects)
	if err := c.delete(ctx, []string{path}); err != nil {
		return 0, err
	}
	return timeUntil(ctx, func() bool { return c.client.Get().AbsPath(path).Do(ctx).Error() == nil })
}

func (c *controlled) timeRecord(
	ctx context.Context, name string, move func(context.Context, string) error, run int,
) (time.Duration, error) {
	address := fmt.Sprint("192.0.2.", 2+run%250)
	if err := move(ctx, address); err != nil {
		return 0, err
	}
	return timeUntil(ctx, func() bool {
		reply, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(name, dns.TypeA), c.sandbox.DNS.Addr)
		return err == nil && len(reply.Answer) == 1 && strings.HasSuffix(reply.Answer[0].String(), "\t"+address)
	})
}

func verdict(met bool) string { return map[bool]string{true: "met", false: "MISSED"}[met] }

func (c *controlled) measureRepairs(ctx context.Context, runs int) error {
	fmt.Printf("\ncontroller: from a change to its repair, among %d objects\n", c.objects)
	for _, m := range []struct {
		what string
		goal time.Duration
		time func(run int) (time.Duration, error)
	}{
		{"a deleted object is back", 2 * time.Second, func(run int) (time.Duration, error) {
			return c.timeRepair(ctx, run)
		}},
		{"a record follows a Service", 5 * time.Second, func(run int) (time.Duration, error) {
			return c.timeRecord(ctx, "shop.example.com.", c.moveService, run)
		}},
		{"a record follows a node", 5 * time.Second, func(run int) (time.Duration, error) {
			return c.timeRecord(ctx, "edge.example.com.", c.moveNode, run)
		}},
	} {
		times := make([]time.Duration, runs)
		for run := range times {
			time.Sleep(2 * time.Second)
			var err error
			if times[run], err = m.time(run); err != nil {
				return fmt.Errorf("%s: %w", m.what, err)
			}
		}
		fmt.Printf("  %s: median %.2f s, at most %.2f s; the goal is %s: %s\n", m.what, median(times),
			slices.Max(times).Seconds(), m.goal, verdict(slices.Max(times) <= m.goal))
	}
	const settle, idle = 40 * time.Second, time.Minute // it looks at a node for a while after its event
	time.Sleep(settle)
	before := c.metric(ctx, "process_cpu_seconds_total")
	time.Sleep(idle)
	share := 100 * (c.metric(ctx, "process_cpu_seconds_total") - before) / idle.Seconds()
	fmt.Printf("  idle for %s: %.2f%% of a core; the goal is under 1%%: %s\n", idle, share,
		verdict(before > 0 && share < 1))
	return nil
}

// measureChurn deletes one object after another. What the controller still holds after each repair shows any growth.
func (c *controlled) measureChurn(ctx context.Context, churn time.Duration) error {
	const memoryGoal = 300e6
	var times []time.Duration
	var resident []float64
	for began := time.Now(); time.Since(began) < churn || len(times) < 4; time.Sleep(churn / 100) {
		took, err := c.timeRepair(ctx, len(times))
		if err != nil {
			return err
		}
		times, resident = append(times, took), append(resident, c.metric(ctx, "process_resident_memory_bytes")/1e6)
	}
	c.stop()
	peak, quarter := peakBytes(c.process.ProcessState), len(resident)/4
	fmt.Printf("\ncontroller-scale: %d deletions in %s, among %d objects\n  a deleted object is back: median %.2f s\n",
		len(times), churn, c.objects, median(times))
	fmt.Printf("  memory after a repair: at most %.0f MB in the first quarter, %.0f MB in the last\n",
		slices.Max(resident[:quarter]), slices.Max(resident[len(resident)-quarter:]))
	fmt.Printf("  peak memory = %d MB; the goal is under 300 MB: %s\n", peak/1e6, verdict(peak < memoryGoal))
	return nil
}
