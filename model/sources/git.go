package sources

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// CheckGitURL refuses an address that would have git read the disk, run a program or talk in the clear. Its error never
// quotes the address.
func CheckGitURL(address string) error {
	switch scheme, host := GitHost(address); {
	case host == "" || strings.HasPrefix(host, "-") || strings.ContainsFunc(address, isSpaceOrControl):
	case scheme == "https", scheme == "ssh", scheme == "http" && IsLoopback(host):
		return nil
	}
	return errors.New("is not a supported git address: use https://HOST/PATH, ssh://HOST/PATH or USER@HOST:PATH. " +
		"Plain http is allowed only on loopback")
}

// GitHost returns the protocol and the host of a repository's address. The host is empty if it is no address.
func GitHost(address string) (scheme, host string) {
	if match := regexp.MustCompile(`^\w[\w.-]*@(\w[\w.-]*):[^:-]`).FindStringSubmatch(address); match != nil {
		return "ssh", match[1]
	}
	parsed, err := url.Parse(address)
	if err != nil || strings.HasPrefix(parsed.User.Username(), "-") ||
		!strings.HasPrefix(address, parsed.Scheme+"://") {
		return "", ""
	}
	return parsed.Scheme, parsed.Hostname()
}

// CheckGitRef refuses what git could take for an option or for more than one ref.
func CheckGitRef(ref string) error {
	if strings.HasPrefix(ref, "-") || strings.HasPrefix(ref, "+") || strings.ContainsAny(ref, `:\?[`) ||
		strings.ContainsFunc(ref, unicode.IsControl) {
		return errors.New("is not a branch, a tag, a commit or a range of versions: it cannot start with - or +, " +
			`nor hold any of : \ ? [`)
	}
	return nil
}

// IsLoopback reports whether a host is this machine.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

func isSpaceOrControl(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
