package rfc2136

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	miekg "github.com/miekg/dns"
	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	dialTimeout  = 5 * time.Second
	replyTimeout = 30 * time.Second
	// fudge is how many seconds the two clocks may differ by. It is the value that RFC 8945 recommends.
	fudge = 300
	// requestLogLevel is the level at which client-go logs its requests too.
	requestLogLevel = 6
)

// exchange signs a request, sends it over TCP, and hands each verified reply to read until that is done. The library's
// own clients would accept a reply without a signature, and cannot be cancelled.
func (p *Provider) exchange(ctx context.Context, request *miekg.Msg, read func(*miekg.Msg) (done bool, _ error)) error {
	request.SetTsig(p.key.name, p.key.algorithm, fudge, time.Now().Unix())
	wire, mac, err := miekg.TsigGenerate(request, p.key.secret, "", false)
	if err != nil {
		return &dns.RequestError{Err: fmt.Errorf("cannot make the DNS message: %w", err),
			Rejected: true, Unapplied: true}
	}
	klog.FromContext(ctx).V(requestLogLevel).Info("DNS request", "server", p.server, "zone", p.zone,
		"opcode", miekg.OpcodeToString[request.Opcode], "bytes", len(wire))
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", p.server)
	if err != nil {
		return p.broken(err, true)
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	connection := &miekg.Conn{Conn: socket}
	_ = socket.SetDeadline(time.Now().Add(replyTimeout)) // On a closed socket, the next call fails too.
	if _, err := connection.Write(wire); err != nil {
		return p.broken(err, false)
	}
	for first := true; ; first = false {
		if wire, err = connection.ReadMsgHeader(nil); err != nil {
			return p.broken(err, false)
		}
		_ = socket.SetDeadline(time.Now().Add(replyTimeout))
		reply := new(miekg.Msg)
		switch err := reply.Unpack(wire); {
		case err != nil || reply.Id != request.Id:
			return fmt.Errorf("the answer of %s is not a DNS reply to our request: check the server's port", p.server)
		case reply.Rcode != miekg.RcodeSuccess:
			// A server cannot sign its refusal of a key, and nothing is taken from a refusal but its cause.
			return p.refusal(request, reply)
		}
		if err := p.verify(wire, reply, mac, first); err != nil {
			return err
		}
		mac = reply.IsTsig().MAC
		if done, err := read(reply); done || err != nil {
			return err
		}
	}
}

func (p *Provider) verify(wire []byte, reply *miekg.Msg, priorMAC string, first bool) error {
	if reply.IsTsig() == nil {
		return fmt.Errorf("the answer of %s is not signed, so it cannot be trusted: give the server the TSIG key %s, "+
			"and check that nothing else answers in its place", p.server, p.key)
	}
	switch err := miekg.TsigVerify(wire, p.key.secret, priorMAC, !first); {
	case errors.Is(err, miekg.ErrTime):
		return errors.New(p.clockSkew(reply.IsTsig()))
	case err != nil:
		return fmt.Errorf("the signature on the answer of %s does not match the TSIG key %s, so it cannot be trusted: "+
			"check that nothing changes messages on the way", p.server, p.key)
	}
	return nil
}

func (p *Provider) broken(err error, unsent bool) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	return &dns.RequestError{Transient: true, Unapplied: unsent, Err: fmt.Errorf(
		"no answer from the name server %s (%w): check that it is running and can be reached over TCP", p.server, err)}
}

func (p *Provider) clockSkew(signature *miekg.TSIG) string {
	other := time.Now().Unix()
	// A server that refuses our time repeats it, and puts its own here.
	if theirs, err := strconv.ParseInt(signature.OtherData, 16, 64); err == nil {
		other = theirs
	}
	skew := time.Unix(other, 0).Sub(time.Unix(int64(signature.TimeSigned), 0)).Abs() //nolint:gosec // It has 48 bits.
	return fmt.Sprintf(
		"the clocks of this machine and of %s differ by %s, and TSIG allows %s (BADTIME): correct the clock "+
			"that is wrong",
		p.server, skew, fudge*time.Second)
}

// denied is a refusal that a missing permission explains.
type denied struct{ error }

func (d denied) Unwrap() error { return d.error }

func (denied) Is(target error) bool { return target == upup.ErrDenied }

// refusal explains a reply with an error code. Servers use one code for several causes, so it may have to name them
// all.
func (p *Provider) refusal(request, reply *miekg.Msg) error {
	failure := &dns.RequestError{Unapplied: true}
	explain := func(format string, arguments ...any) error {
		failure.Err = fmt.Errorf("%s answered %s: %s", p.server, miekg.RcodeToString[reply.Rcode],
			fmt.Sprintf(format, arguments...))
		return failure
	}
	signature, updates := reply.IsTsig(), request.Opcode == miekg.OpcodeUpdate
	code := reply.Rcode
	if signature != nil && signature.Error != miekg.RcodeSuccess {
		code = int(signature.Error)
	}
	switch {
	case code == miekg.RcodeBadTime && signature != nil:
		return explain("%s", p.clockSkew(signature))
	case code == miekg.RcodeBadSig:
		return explain("the secret of the TSIG key %s does not match the server's (BADSIG): correct it", p.key)
	case code == miekg.RcodeBadKey:
		action := "transfer"
		if updates {
			action = "update"
		}
		return explain(
			"it does not know the TSIG key %s with this algorithm, or does not let it %s the zone (BADKEY): "+
				"check the key's name and algorithm, and the server's ACL", p.key, action)
	case code == miekg.RcodeNotAuth && signature == nil:
		return explain("it does not serve the zone %s, or does not accept the TSIG key %s for it: check the zone's "+
			"name, the key, both clocks, and that the key may transfer and update the zone", p.zone, p.key)
	case code == miekg.RcodeNotAuth:
		return explain("it does not serve a zone named %s, and clusterctl never creates one: correct the zone's name "+
			"or the server", p.zone)
	case code == miekg.RcodeRefused && !updates:
		return denied{
			explain("it refuses to transfer the zone: let the TSIG key %s do that (allow-transfer in BIND)", p.key),
		}
	case !updates:
		return explain("it cannot transfer the zone: see the server's log, and check that the zone is loaded")
	}
	failure.Rejected = true
	switch code {
	case miekg.RcodeYXDomain, miekg.RcodeYXRrset, miekg.RcodeNXRrset, miekg.RcodeNameError:
		return explain("someone changed the live record at the same moment, so nothing was written: plan again")
	case miekg.RcodeRefused:
		return denied{explain("it refuses the update. Either the TSIG key %s may not change this name and its "+
			"ownership record (update-policy in BIND), or the record fails the server's checks, as an "+
			"address at a name "+
			"with an underscore or an MX host without an address does: see the server's log", p.key)}
	default:
		return explain("it cannot make the update: see the server's log. It must be the zone's primary server and be " +
			"able to write its journal, and BIND takes at most 100 values in a set")
	}
}
