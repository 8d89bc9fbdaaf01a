package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/pkg/sandbox/internal/scalewaysim"
)

type (
	// DNSBehavior picks the simulator's answer wherever it is not known what Scaleway does.
	DNSBehavior = scalewaysim.Behavior
	// DNSFault makes some requests to the simulator go wrong.
	DNSFault = scalewaysim.Fault
	// DNSRequest is an API request that the simulator received.
	DNSRequest = scalewaysim.Request
)

// DNS is a running simulator of Scaleway's DNS API and of its name servers, on loopback.
type DNS struct {
	// URL is where the API listens, as SCW_API_URL wants it.
	URL string
	// Addr is the host and port that answer DNS queries, over UDP and TCP.
	Addr string
	// AccessKey, SecretKey and ProjectID are the account's credentials.
	AccessKey, SecretKey, ProjectID string

	simulator   *scalewaysim.Simulator
	api         *http.Server
	nameServers []*dns.Server
	serving     sync.WaitGroup
}

// StartDNS starts a simulator whose account holds the given zones. The context bounds only the start.
func StartDNS(ctx context.Context, zones ...string) (*DNS, error) {
	d := &DNS{AccessKey: "SCWSANDBOX0000000000", SecretKey: uuid.NewString(), ProjectID: scalewaysim.ProjectID}
	var err error
	if d.simulator, err = scalewaysim.New(d.SecretKey, zones); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the DNS simulator: %w", err)
	}
	d.URL, d.api = "http://"+listener.Addr().String(), &http.Server{
		Handler: d.simulator, ReadHeaderTimeout: time.Minute,
	}
	d.serving.Go(func() { _ = d.api.Serve(listener) }) // its error only says that it was closed
	if err := d.startNameServers(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the simulator's name server: %w", err), d.Close())
	}
	return d, nil
}

func (d *DNS) startNameServers(ctx context.Context) error {
	stream, packets, err := listenOnBoth(ctx)
	if err != nil {
		return err
	}
	d.Addr = stream.Addr().String()
	for _, server := range []*dns.Server{{Listener: stream}, {PacketConn: packets}} {
		started := make(chan error, 2)
		server.Handler, server.NotifyStartedFunc = d.simulator, func() { started <- nil }
		d.serving.Go(func() { started <- server.ActivateAndServe() })
		if err := <-started; err != nil {
			return errors.Join(err, stream.Close(), packets.Close())
		}
		d.nameServers = append(d.nameServers, server)
	}
	return nil
}

// listenOnBoth finds a port that is free for TCP and for UDP.
func listenOnBoth(ctx context.Context) (stream net.Listener, packets net.PacketConn, err error) {
	var config net.ListenConfig
	for range 20 {
		if stream, err = config.Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			break
		}
		if packets, err = config.ListenPacket(ctx, "udp", stream.Addr().String()); err == nil {
			break
		}
		err = errors.Join(err, stream.Close())
	}
	return stream, packets, err
}

// Env returns the variables that point Scaleway's clients at the simulator.
func (d *DNS) Env() []string {
	return []string{
		"SCW_API_URL=" + d.URL, "SCW_ACCESS_KEY=" + d.AccessKey, "SCW_SECRET_KEY=" + d.SecretKey,
		"SCW_DEFAULT_PROJECT_ID=" + d.ProjectID,
	}
}

// SetBehavior changes how later requests are answered.
func (d *DNS) SetBehavior(behavior DNSBehavior) { d.simulator.SetBehavior(behavior) }

// SetFaults replaces the faults that lie in wait. The first one that matches a request strikes.
func (d *DNS) SetFaults(faults ...DNSFault) { d.simulator.SetFaults(faults...) }

// TakeRequests returns the API requests received since it was last called.
func (d *DNS) TakeRequests() []DNSRequest { return d.simulator.TakeRequests() }

// Close stops the simulator. Its zones are gone with it. Closing it again does nothing.
func (d *DNS) Close() error {
	err := d.api.Close()
	for _, server := range d.nameServers {
		err = errors.Join(err, server.Shutdown())
	}
	d.nameServers = nil
	d.serving.Wait()
	return err
}
