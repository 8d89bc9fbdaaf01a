package dnsmasq_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/dnsmasq"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

func TestFlagsAgreeWithDnsmasq(t *testing.T) {
	program := sandboxtest.Tool(t, "dnsmasq")
	// With --test it only reads its arguments.
	run := func(arg string) (string, bool) {
		output, err := exec.CommandContext(t.Context(), program, "--test", "--conf-file=/dev/null", arg).
			CombinedOutput()
		return string(output), err == nil
	}
	for _, flag := range append(dnsmasq.Flags(), "dns-forward") {
		takes, known := dnsmasq.Lookup(flag)
		output, _ := run("--" + flag)
		bare := !strings.Contains(output, "try --help") // some also need another flag or a file
		if needsValue := takes == dnsmasq.Text || takes == dnsmasq.Number; !known || bare == needsValue {
			t.Errorf("--%s: known is %t, and dnsmasq's taking it bare is %t", flag, known, bare)
		}
		if takes != dnsmasq.Nothing && takes != dnsmasq.Number {
			continue
		}
		_, number := run("--" + flag + "=2000")
		if _, text := run("--" + flag + "=text"); text || number != (takes == dnsmasq.Number) {
			t.Errorf("--%s: dnsmasq's taking text is %t, and a number %t", flag, text, number)
		}
	}
	if version, _ := run("--version"); !strings.Contains(version, "version 2.90 ") {
		return // another release lists other flags
	}
	help, _ := run("--help")
	leftOut := regexp.MustCompile(
		`^(help|version|test|dnssec.*|trust-anchor|enable-[du]bus|dhcp-luascript|conn.*|nftset)$`)
	for _, match := range regexp.MustCompile(`(?m)^.{4}--([\w-]+)`).FindAllStringSubmatch(help, -1) {
		if _, known := dnsmasq.Lookup(match[1]); known == leftOut.MatchString(match[1]) {
			t.Errorf("--%s: known is %t", match[1], known)
		}
	}
}
