// Package dnsmasq knows the flags of the dnsmasq in kube-dns's image: 2.90, built without DNSSEC, D-Bus, Lua, conntrack
// and nftables.
package dnsmasq

import (
	"slices"
	"strings"
)

// Value is what a flag takes.
type Value int

const (
	Nothing Value = iota
	Optional
	Text
	Number
)

var flags = [...]string{
	Nothing: `all-servers bind-dynamic bind-interfaces bogus-priv clear-on-reload dhcp-authoritative
		dhcp-client-update dhcp-ignore-clid dhcp-no-override dhcp-rapid-commit dhcp-sequential-ip dns-loop-detect
		domain-needed enable-ra expand-hosts filter-A filter-AAAA filterwin2k keep-in-foreground leasefile-ro
		localise-queries localmx log-debug log-dhcp no-daemon no-hosts no-ident no-negcache no-ping no-poll
		no-resolv no-round-robin proxy-dnssec quiet-dhcp quiet-dhcp6 quiet-ra quiet-tftp read-ethers
		rebind-localhost-ok script-arp script-on-renewal selfmx stop-dns-rebind strict-order strip-mac strip-subnet
		tftp-lowercase tftp-no-blocksize tftp-no-fail tftp-secure tftp-single-port`,
	Optional: `add-mac add-subnet bootp-dynamic conf-file dhcp-alternate-port dhcp-broadcast dhcp-fqdn
		dhcp-generate-names dhcp-ignore-names dhcp-leasefile dhcp-proxy enable-tftp fast-dns-retry group
		local-service log-async log-queries pid-file resolv-file tftp-unique-root umbrella use-stale-cache user`,
	Text: `add-cpe-id addn-hosts address alias auth-peer auth-sec-servers auth-server auth-soa auth-zone bogus-nxdomain
		bridge-interface caa-record cache-rr cname conf-dir conf-script dhcp-boot dhcp-circuitid dhcp-duid dhcp-host
		dhcp-hostsdir dhcp-hostsfile dhcp-ignore dhcp-mac dhcp-match dhcp-name-match dhcp-option dhcp-option-force
		dhcp-optsdir dhcp-optsfile dhcp-pxe-vendor dhcp-range dhcp-relay dhcp-remoteid dhcp-reply-delay dhcp-script
		dhcp-scriptuser dhcp-subscrid dhcp-userclass dhcp-vendorclass dns-rr domain domain-suffix dumpfile dumpmask
		dynamic-host except-interface filter-rr host-record hostsdir ignore-address interface interface-name ipset
		listen-address local log-facility mx-host mx-target naptr-record no-dhcp-interface no-dhcpv4-interface
		no-dhcpv6-interface ptr-record pxe-prompt pxe-service ra-param rebind-domain-ok rev-server server servers-file
		shared-network srv-host synth-domain tag-if tftp-port-range tftp-root txt-record`,
	Number: `auth-ttl cache-size dhcp-lease-max dhcp-ttl dns-forward-max edns-packet-max local-ttl max-cache-ttl
		max-port max-tcp-connections max-ttl min-cache-ttl min-port neg-ttl port port-limit query-port tftp-max
		tftp-mtu`,
}

// Flags lists the flags' names, without dashes.
func Flags() []string { return strings.Fields(strings.Join(flags[:], " ")) }

// Lookup returns what a flag takes. As for dnsmasq, the beginning of a name will do if no other begins that way.
func Lookup(flag string) (takes Value, known bool) {
	matches := 0
	for value, names := range flags {
		if slices.Contains(strings.Fields(names), flag) {
			return Value(value), true
		}
		for name := range strings.FieldsSeq(names) {
			if strings.HasPrefix(name, flag) {
				takes, matches = Value(value), matches+1
			}
		}
	}
	return takes, matches == 1
}
