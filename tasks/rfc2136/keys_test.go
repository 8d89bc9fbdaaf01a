package rfc2136

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoadKey(t *testing.T) {
	const secret = "c2Vj//JldA=="
	keygen := "key \"ours\" {\n\talgorithm hmac-sha256;\n\tsecret \"" + secret + "\";\n};\n"
	for name, c := range map[string]struct{ list, file, err string }{
		"list":          {list: "hmac-sha1:other:AAAA, HMAC-SHA256:Ours.:" + secret + "\n"},
		"file":          {file: keygen},
		"from Windows":  {file: "\ufeff" + strings.ReplaceAll(keygen, "\n", "\r\n")},
		"with comments": {file: "# key ours { algorithm x; secret y; };\n/* \"\n*/ // key\n" + keygen},
		"the list wins": {list: "hmac-sha256:ours:" + secret, file: strings.Replace(keygen, "c2", "AA", 1)},

		"none":        {err: "there is no TSIG key named ours"},
		"wrong order": {list: "hmac-sha256:" + secret + ":ours", err: "there is no TSIG key named ours"},
		"no name":     {list: "hmac-sha256:" + secret, err: "key number 1 is not in the form"},
		"MD5":         {list: "hmac-md5:ours:" + secret, err: "hmac-md5 is too weak"},
		"cut short":   {list: "hmac-sha256:ours:" + secret[:7], err: "is not base64"},
		"bare secret": {file: secret, err: "it holds no key"},
		"no secret":   {file: "key ours { algorithm hmac-sha256; };", err: "lacks its algorithm or its secret"},
	} {
		path := ""
		if c.file != "" {
			path = filepath.Join(t.TempDir(), "key")
			if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		t.Setenv(KeysVariable, c.list)
		t.Setenv(KeyFileVariable, path)
		switch key, err := LoadKey("ours"); {
		case c.err == "" && (err != nil || key != Key{"ours.", "hmac-sha256.", secret}):
			t.Errorf("%s: got %#v and %v", name, key, err)
		case c.err != "" && (err == nil || !strings.Contains(err.Error(), c.err) ||
			strings.Contains(err.Error(), "c2Vj")):
			t.Errorf("%s: got %v, want %q", name, err, c.err)
		}
	}
}
