package generated

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

type verdict int

const (
	unknown verdict = iota
	matches
	differs
)

// fits says whether a call could have returned a result. A certificate's lifetime does not count.
func fits(u *use, result json.RawMessage) verdict {
	var text string
	var pair record.Certificate
	switch {
	case slices.ContainsFunc(u.inputs, isPlaceholder) && json.Unmarshal(result, &text) == nil:
	case u.function == "bcrypt" && json.Unmarshal(result, &text) == nil:
		return hashFits(text, u.arguments[0])
	case u.function == "htpasswd" && json.Unmarshal(result, &text) == nil:
		hash, sameUser := strings.CutPrefix(text, fmt.Sprint(u.arguments[0], ":"))
		if !sameUser {
			return differs
		}
		return hashFits(hash, u.arguments[1])
	case json.Unmarshal(result, &pair) == nil:
		if certificates := Certificates(pair.Cert); len(certificates) > 0 {
			return verdictOf(certificateFits(u, certificates[0], pair.Key))
		}
	}
	return unknown
}

// isPlaceholder reports a value that is not the one which the live values were made from, and is not to replace it.
func isPlaceholder(u *use) bool { return u.value.Lost || u.value.fresh && !u.value.final }

func verdictOf(fits bool) verdict {
	if fits {
		return matches
	}
	return differs
}

func hashFits(hash string, password any) verdict {
	if !strings.HasPrefix(hash, "$2") {
		return unknown
	}
	return verdictOf(bcrypt.CompareHashAndPassword([]byte(hash), fmt.Append(nil, password)) == nil)
}

// certificateFits takes the arguments as Sprig has them: the common name, the addresses and host names if it is no CA,
// the lifetime, and then perhaps a CA and a key.
func certificateFits(u *use, certificate *x509.Certificate, key string) bool {
	same := certificate.Subject.CommonName == u.arguments[0]
	unsure := func(functions string) bool {
		return slices.ContainsFunc(u.inputs, func(in *use) bool {
			return isPlaceholder(in) && strings.HasPrefix(in.function, functions)
		})
	}
	for i, argument := range u.arguments[1:] {
		switch argument := argument.(type) {
		case int:
		case string:
			same = same && (key == argument || key == lostKey || unsure("genPrivateKey"))
		case []any:
			same = same && len(argument) == []int{len(certificate.IPAddresses), len(certificate.DNSNames)}[i]
			for _, name := range argument {
				same = same && (slices.Contains(certificate.DNSNames, fmt.Sprint(name)) ||
					slices.ContainsFunc(certificate.IPAddresses, net.ParseIP(fmt.Sprint(name)).Equal))
			}
		default:
			var ca record.Certificate
			data, _ := json.Marshal(argument) // It has two strings.
			_ = json.Unmarshal(data, &ca)
			issuers := Certificates(ca.Cert)
			same = same && (len(issuers) == 0 || unsure("genCA") || certificate.CheckSignatureFrom(issuers[0]) == nil)
		}
	}
	return same
}

// Certificates returns those in a text, which may be in base64.
func Certificates(text string) (certificates []*x509.Certificate) {
	for _, layer := range record.Layers(text) {
		for block, rest := pem.Decode([]byte(layer)); block != nil; block, rest = pem.Decode(rest) {
			if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
				certificates = append(certificates, certificate)
			}
		}
	}
	return certificates
}
