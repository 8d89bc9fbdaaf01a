package providers

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/tests/internal/nameserver"
)

func wrongKeys(w *world) {
	w.cluster("prod", "www A 192.0.2.1").converge()
	fails := func(cause string, spoil func(*cluster)) {
		w.Helper()
		c := w.cluster("prod", "new A 192.0.2.2")
		spoil(c)
		c.exits(1, cause, "update", "--yes", "-v", "6")
	}
	fails("the secret of the TSIG key clusterctl does not match the server's", func(c *cluster) {
		c.keys = "hmac-sha256:clusterctl:d3Jvbmc="
	})
	fails("does not know the TSIG key stranger", func(c *cluster) { c.key = "stranger" })
	fails("with this algorithm", func(c *cluster) { c.keys = "hmac-sha512:clusterctl:" + w.server.Secret })
	fails("not in the form ALGORITHM:NAME:SECRET", func(c *cluster) { c.keys = w.server.Secret })
	fails("transfer the zone", func(c *cluster) { c.key = nameserver.IdleKey })
	fails("update", func(c *cluster) { c.key = nameserver.ReaderKey })
	fails("does not serve", func(c *cluster) {
		other := *w
		other.zone, c.world = "example.org", &other
	})
	fails("differ by 15m", func(c *cluster) {
		c.intercept = func(r *request) { // It signs again, as a machine with a slow clock would have.
			var message dns.Msg
			_ = message.Unpack(r.message)
			message.IsTsig().TimeSigned = uint64(time.Now().Add(-15*time.Minute - 5*time.Second).Unix())
			r.message, _, _ = dns.TsigGenerate(&message, w.server.Secret, "", false)
			r.pass()
		}
	})
	w.serves("www 300 A 192.0.2.1", "new A")
}

func forgedReplies(w *world) {
	c := w.cluster("prod", "www A 192.0.2.1")
	c.converge()
	c.intercept = func(r *request) {
		r.send()
		for i, reply := range r.replies {
			r.replies[i] = bytes.Replace(reply, []byte{192, 0, 2, 1}, []byte{192, 0, 2, 2}, 1)
		}
		r.answer()
	}
	c.exits(1, "does not match the TSIG key", "update", "--yes")
	c.intercept = func(r *request) {
		r.send()
		var reply dns.Msg
		_ = reply.Unpack(r.replies[0])
		reply.Extra = nil
		r.replies[0] = must(reply.Pack())
		r.answer()
	}
	c.exits(1, "is not signed", "update", "--yes")
}

// prerequisites has someone else write between the last transfer and the update.
func prerequisites(w *world) {
	w.cluster("prod", "a A 192.0.2.1", "b A 192.0.2.1", "c A 192.0.2.1").converge()
	c := w.cluster("prod", "a A 192.0.2.2", "b CNAME a.example.net", "c A 192.0.2.2", "d A 192.0.2.2")
	overtake := sync.OnceFunc(func() { w.byHand("a A 192.0.2.9", `b TXT "theirs"`, "d CNAME a.example.net.") })
	c.intercept = func(r *request) {
		if r.writes {
			overtake()
		}
		r.pass()
	}
	c.exits(1, "plan again", "update", "--yes")
	w.serves("a 300 A 192.0.2.1", "a 300 A 192.0.2.9", "b 300 A 192.0.2.1", `b 300 TXT "theirs"`,
		"_clusterctl-cname.b TXT",
		"c 300 A 192.0.2.2", "d 300 CNAME a.example.net.", "_clusterctl-a.d TXT")
}

// culprit has BIND refuse one record of a batch.
func culprit(w *world) {
	w.cluster("prod", "a A 192.0.2.1", "_x A 192.0.2.1", "z A 192.0.2.1").exits(1, "underscore", "update", "--yes")
	w.serves("a 300 A 192.0.2.1", "z 300 A 192.0.2.1", "_x A", "_clusterctl-a._x TXT")
}

// longText replaces a value that does not fit in one message beside the old one.
func longText(w *world) {
	for _, letter := range []string{"a", "b"} {
		w.cluster("prod", "long TXT "+strings.Repeat(letter, 40_000)).converge()
	}
	w.cluster("prod", "long TXT "+strings.Repeat("c", 40_000)+", "+strings.Repeat("d", 40_000)).
		exits(1, "does not fit in one DNS message", "update", "--yes")
	if served := w.dig("long TXT"); len(served) != 1 || strings.Count(served[0], "b") != 40_000 {
		w.Errorf("it has %d values", len(served))
	}
}

func importZone(w *world) {
	w.byHand("www CNAME a.example.net.", "@ MX 10 mail.example.net.", `a HINFO "a" "b"`)
	status, output := w.cluster("prod").run("import", "zone", w.zone, "--server", w.server.Addr,
		"--key", nameserver.Key)
	for _, want := range []string{
		"type: CNAME, ttl: 300, values: [a.example.net.]", "values: [10 mail.example.net.]", "key: clusterctl",
		"HINFO: its type is not supported",
	} {
		if status != 0 || !strings.Contains(output, want) {
			w.Fatalf("status %d, and want %q:\n%s", status, want, output)
		}
	}
}
