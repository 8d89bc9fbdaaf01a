package rfc2136

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	miekg "github.com/miekg/dns"
)

// The environment variables that hold TSIG keys.
const (
	KeysVariable    = "CLUSTERCTL_TSIG_KEYS"
	KeyFileVariable = "CLUSTERCTL_TSIG_KEY_FILE"
)

// Key is a TSIG key. Printing it shows only its name.
type Key struct{ name, algorithm, secret string }

func (k Key) String() string { return strings.TrimSuffix(k.name, ".") }

// LoadKey finds a key in [KeysVariable] or else in the file that [KeyFileVariable] names. Its errors quote neither,
// since any part of a malformed key may be the secret.
func LoadKey(name string) (Key, error) {
	keys, err := parseList(os.Getenv(KeysVariable))
	if err != nil {
		return Key{}, fmt.Errorf("%s: %w", KeysVariable, err)
	}
	if path := os.Getenv(KeyFileVariable); path != "" {
		data, err := os.ReadFile(path)
		if failure, ok := errors.AsType[*os.PathError](err); ok {
			return Key{}, fmt.Errorf("cannot read the file that %s names: %w", KeyFileVariable, failure.Err)
		}
		inFile, err := parseFile(string(data))
		if err != nil {
			return Key{}, fmt.Errorf("%s, which %s names: %w", path, KeyFileVariable, err)
		}
		keys = append(keys, inFile...)
	}
	i := slices.IndexFunc(keys, func(k Key) bool { return k.name == miekg.CanonicalName(name) })
	if i < 0 {
		return Key{}, fmt.Errorf("there is no TSIG key named %s: set %s to ALGORITHM:%[1]s:SECRET, or set %[3]s to "+
			"the file that tsig-keygen wrote", name, KeysVariable, KeyFileVariable)
	}
	return keys[i], keys[i].check()
}

func newKey(algorithm, name, secret string) Key {
	return Key{
		name:      miekg.CanonicalName(strings.TrimSpace(name)),
		algorithm: miekg.CanonicalName(strings.TrimSpace(algorithm)),
		secret:    strings.Join(strings.Fields(secret), ""),
	}
}

func (k Key) check() error {
	algorithms := []string{miekg.HmacSHA1, miekg.HmacSHA224, miekg.HmacSHA256, miekg.HmacSHA384, miekg.HmacSHA512}
	if !slices.Contains(algorithms, k.algorithm) {
		return fmt.Errorf("the algorithm of the TSIG key %s is not supported: use hmac-sha256, hmac-sha384, "+
			"hmac-sha512, hmac-sha224 or hmac-sha1 (hmac-md5 is too weak)", k)
	}
	if secret, err := base64.StdEncoding.DecodeString(k.secret); err != nil || len(secret) == 0 {
		return fmt.Errorf("the secret of the TSIG key %s is not base64: copy it as the server's configuration has it",
			k)
	}
	return nil
}

func parseList(list string) (keys []Key, _ error) {
	for i, item := range strings.Split(list, ",") {
		switch parts := strings.Split(item, ":"); {
		case len(parts) == 3:
			keys = append(keys, newKey(parts[0], parts[1], parts[2]))
		case strings.TrimSpace(item) != "":
			return nil, fmt.Errorf("key number %d is not in the form ALGORITHM:NAME:SECRET: correct it, and put "+
				"commas between keys", i+1)
		}
	}
	return keys, nil
}

var (
	// stringOrComment matches strings too, because base64 can hold the two slashes that start a comment.
	stringOrComment = regexp.MustCompile(`"[^"]*"|#.*|//.*|(?s:/\*.*?\*/)`)
	keyStatement    = regexp.MustCompile(`(?i)\bkey\s+"?([^"\s{]+)"?\s*\{([^}]*)\}`)
	algorithmClause = regexp.MustCompile(`(?i)\balgorithm\s+"?([^";]+)"?\s*;`)
	secretClause    = regexp.MustCompile(`(?i)\bsecret\s+"?([^";]+)"?\s*;`)
)

// parseFile reads the key statements of BIND's configuration.
func parseFile(text string) (keys []Key, _ error) {
	text = stringOrComment.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return " "
	})
	for i, statement := range keyStatement.FindAllStringSubmatch(text, -1) {
		algorithm, secret := algorithmClause.FindStringSubmatch(statement[2]),
			secretClause.FindStringSubmatch(statement[2])
		if algorithm == nil || secret == nil {
			return nil, fmt.Errorf("key number %d lacks its algorithm or its secret: write it as tsig-keygen does", i+1)
		}
		keys = append(keys, newKey(algorithm[1], statement[1], secret[1]))
	}
	if keys == nil {
		return nil, errors.New(`it holds no key: write one as tsig-keygen does, in UTF-8: ` +
			`key "NAME" { algorithm hmac-sha256; secret "BASE64"; };`)
	}
	return keys, nil
}
