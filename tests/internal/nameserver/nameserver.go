// Package nameserver runs a real BIND or Knot on loopback, with zones that take updates under one TSIG key.
package nameserver

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// The programs that [Start] can run.
const (
	BIND = "named"
	Knot = "knotd"
)

// Each server has three keys with one secret. Key may update and transfer, ReaderKey only transfer, and IdleKey
// nothing.
const Key, ReaderKey, IdleKey = "clusterctl", "reader", "idle"

// Server is a running name server.
type Server struct {
	// Addr is HOST:PORT, and Secret that of all keys.
	Addr, Secret string

	dir     string
	process *exec.Cmd
	exited  chan struct{}
}

// Start runs a program, which is given by its path. zones has the records of each zone, besides its SOA and NS.
func Start(ctx context.Context, program string, zones map[string]string) (s *Server, err error) {
	for range 3 { // Another process may take the port before the server does.
		s = &Server{Secret: base64.StdEncoding.EncodeToString([]byte(rand.Text())), exited: make(chan struct{})}
		if err = s.start(ctx, program, zones); err == nil {
			return s, nil
		}
		log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // It only explains the error.
		err = errors.Join(fmt.Errorf("%s: %w\n%s", program, err, log), s.Close())
	}
	return nil, err
}

func (s *Server) start(ctx context.Context, program string, zones map[string]string) (err error) {
	if s.dir, err = os.MkdirTemp("", "nameserver-"); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.Addr = listener.Addr().String()
	files := map[string]string{"conf": s.knotConfig(zones)}
	arguments := []string{"-c", filepath.Join(s.dir, "conf")}
	if filepath.Base(program) == BIND {
		files["conf"], arguments = s.bindConfig(zones), append(arguments, "-g", "-4", "-n", "2")
	}
	for zone, records := range zones {
		files[zone+".zone"] = "$TTL 300\n@ SOA ns.example.net. admin 1 3600 600 86400 60\n@ NS ns.example.net.\n" +
			records + "\n"
	}
	err = listener.Close()
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
	}
	log, logErr := os.Create(filepath.Join(s.dir, "log"))
	if err = errors.Join(err, logErr); err != nil {
		return err
	}
	defer log.Close()
	process := exec.CommandContext(ctx, program, arguments...)
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	go func() {
		_ = process.Wait() // It is always killed.
		close(s.exited)
	}()
	return s.await(ctx, zones)
}

func (s *Server) await(ctx context.Context, zones map[string]string) error {
	client, deadline := dns.Client{Net: "tcp"}, time.After(time.Minute)
	for zone := range zones {
		for {
			reply, _, err := client.ExchangeContext(ctx, new(dns.Msg).SetQuestion(zone+".", dns.TypeSOA), s.Addr)
			if err == nil && len(reply.Answer) > 0 {
				break
			}
			select {
			case <-s.exited:
				return errors.New("it has exited")
			case <-deadline:
				return fmt.Errorf("it does not serve %s", zone)
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	return nil
}

func (s *Server) bindConfig(zones map[string]string) string {
	var text strings.Builder
	_, port, _ := net.SplitHostPort(s.Addr)
	// Without recursion, validation and notifications, it sends nothing to any other host.
	fmt.Fprintf(&text, `options { directory %q; pid-file none; session-keyfile none; listen-on port %s { 127.0.0.1; };
	listen-on-v6 { none; }; recursion no; dnssec-validation no; notify no; reuseport no; };
controls { };
`, s.dir, port)
	for _, key := range []string{Key, ReaderKey, IdleKey} {
		fmt.Fprintf(&text, "key %q { algorithm hmac-sha256; secret %q; };\n", key, s.Secret)
	}
	for zone := range zones {
		policy := "none"
		if isSigned(zone) {
			policy = "default"
		}
		fmt.Fprintf(&text, `zone %q { type primary; file "%[1]s.zone"; update-policy { grant %s zonesub ANY; };
	allow-transfer { key %[2]s; key %s; }; dnssec-policy %s; };
`, zone, Key, ReaderKey, policy)
	}
	return text.String()
}

// isSigned picks the zones that the server signs with DNSSEC.
func isSigned(zone string) bool { return strings.HasPrefix(zone, "signed.") }

func (s *Server) knotConfig(zones map[string]string) string {
	var text strings.Builder
	fmt.Fprintf(&text, `server:
  listen: %s
  rundir: %q
  udp-workers: 1
  tcp-workers: 2
  background-workers: 1
database:
  storage: %[2]q
log:
  - target: stderr
    any: info
key:
`, strings.Replace(s.Addr, ":", "@", 1), s.dir)
	for _, key := range []string{Key, ReaderKey, IdleKey} {
		fmt.Fprintf(&text, "  - id: %s\n    algorithm: hmac-sha256\n    secret: %s\n", key, s.Secret)
	}
	fmt.Fprintf(&text, `acl:
  - id: write
    key: %s
    action: [update, transfer]
  - id: read
    key: %s
    action: transfer
template:
  - id: default
    storage: %q
    zonefile-sync: -1
    acl: [write, read]
zone:
`, Key, ReaderKey, s.dir)
	for zone := range zones {
		fmt.Fprintf(&text, "  - domain: %s\n    dnssec-signing: %t\n", zone, isSigned(zone))
	}
	return text.String()
}

// TSIG returns a key as dig, nsupdate and CLUSTERCTL_TSIG_KEYS take it.
func (s *Server) TSIG(key string) string { return "hmac-sha256:" + key + ":" + s.Secret }

// Close kills the server and removes its files.
func (s *Server) Close() error {
	if s.process != nil {
		_ = s.process.Process.Kill() // It may have exited.
		<-s.exited
	}
	return os.RemoveAll(s.dir)
}
