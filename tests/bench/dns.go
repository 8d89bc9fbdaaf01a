package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tests/internal/nameserver"
)

const foreignRecords, ownRecords = 10_000, 2_000

// measureDNS times the rows dns-plan and dns-create against BIND.
func measureDNS(ctx context.Context, programs map[string]string, runs int, wanted func(string) bool) (err error) {
	programs = maps.Clone(programs)
	for _, peer := range []string{nameserver.BIND, "dig", "nsupdate"} {
		if programs[peer], err = exec.LookPath(peer); err != nil {
			fmt.Printf("SKIPPED: the DNS rows: %v. Debian has it in bind9 or bind9-dnsutils\n", err)
			return nil
		}
	}
	// Only the environment of this sandbox is used.
	s := &stage{programs: programs}
	if s.dir, err = os.MkdirTemp("", "clusterctl-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if s.sandbox, err = sandbox.Start(ctx, sandbox.Options{NoKubernetes: true}); err != nil {
		return err
	}
	create, nsupdate := trial{tool: "clusterctl", args: "update --yes"}, trial{tool: "nsupdate", args: "-k key updates"}
	plan, dig := trial{tool: "clusterctl", args: "update --detailed-exitcode"}, trial{tool: "dig", args: "-f transfer"}
	results := map[trial]*result{create: {}, nsupdate: {}, plan: {}, dig: {}}
	// Each creation gets a new server, and the plan follows ours.
	rounds := [][]trial{{create, plan, dig}}
	if wanted("dns-create") {
		rounds = append(rounds, []trial{nsupdate})
	}
	for _, trials := range slices.Repeat(rounds, runs) {
		if err := s.onNameServer(ctx, trials, results); err != nil {
			return err
		}
	}
	zone := fmt.Sprintf("%d records, beside %d of others, on BIND", ownRecords, foreignRecords)
	for _, r := range []row{{
		name: "dns-plan", title: "plan, nothing changed: " + zone, trials: []trial{plan, dig},
		goals: []goal{{title: "clusterctl / dig AXFR", of: plan, over: dig, atMost: 3}},
	}, {
		name: "dns-create", title: "create " + zone + "; nsupdate sends one update for each, and no ownership records",
		trials: []trial{create, nsupdate},
		goals:  []goal{{title: "nsupdate / clusterctl", of: nsupdate, over: create, atLeast: 2}},
	}} {
		if wanted(r.name) {
			err = errors.Join(err, r.report(os.Stdout, results))
		}
	}
	return err
}

func (s *stage) onNameServer(ctx context.Context, trials []trial, results map[trial]*result) (err error) {
	var foreign, spec, updates strings.Builder
	for i := range foreignRecords {
		fmt.Fprintf(&foreign, "other%d A 198.51.100.%d\n", i, i%250)
	}
	server, err := nameserver.Start(ctx, s.programs[nameserver.BIND], map[string]string{
		"example.com": foreign.String(),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	host, port, _ := strings.Cut(server.Addr, ":")
	fmt.Fprintf(&spec, "apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: bench.example.com}\nspec:\n"+
		"  dns:\n    zone: example.com\n    rfc2136: {server: %q, key: %s}\n    records:\n",
		server.Addr, nameserver.Key)
	fmt.Fprintf(&updates, "server %s %s\nzone example.com\n", host, port)
	for i := range ownRecords {
		fmt.Fprintf(&spec, "      - {name: own%d.example.com, type: A, values: [192.0.2.%d]}\n", i, i%250)
		fmt.Fprintf(&updates, "add own%d.example.com 300 A 192.0.2.%d\nsend\n", i, i%250)
	}
	for name, text := range map[string]string{
		"cluster.yaml": spec.String(), "updates": updates.String(),
		"key":      fmt.Sprintf("key %q { algorithm hmac-sha256; secret %q; };\n", nameserver.Key, server.Secret),
		"transfer": fmt.Sprintf("@%s -p %s -y %s example.com AXFR\n", host, port, server.TSIG(nameserver.Key)),
	} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	s.env = []string{"CLUSTERCTL_TSIG_KEY_FILE=key"}
	for _, t := range trials {
		used, err := s.run(ctx, t, "")
		if err != nil {
			return err
		}
		m := results[t]
		m.times, m.cpuTimes = append(m.times, used.time), append(m.cpuTimes, used.cpuTime)
		m.peakBytes = max(m.peakBytes, used.peakBytes)
	}
	// dig ends with 0 even if the transfer fails, and this also shows that every record was created.
	if _, err := s.run(ctx, trial{tool: "dig", args: "-f transfer"}, ""); err != nil {
		return err
	}
	transferred, err := os.ReadFile(filepath.Join(s.dir, "log"))
	if n := strings.Count(string(transferred), "\nown"); err == nil && n != ownRecords {
		return fmt.Errorf("after %v the zone has %d of our records, not %d", trials[0], n, ownRecords)
	}
	return err
}
