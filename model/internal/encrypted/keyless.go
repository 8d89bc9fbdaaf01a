package encrypted

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// keyless makes up the content of an encrypted file from its ciphertext. A value is then another just when its
// ciphertext is, which is all that comparing two versions of the file takes.
type keyless struct {
	name  string
	isNew func(ciphertext string) bool
}

func (k *keyless) open(format sops.Format, data []byte) (File, error) {
	// Sops stores a binary file as JSON with the one key "data", and without the key nothing else tells them apart.
	if other, _ := sops.FormatOf(k.name+".bin", data); format == sops.JSON && other == sops.Binary {
		format = other
	}
	madeUp := File{keyless: k}
	if err := madeUp.makeStandIn(format, data); err != nil {
		return File{}, err
	}
	file := File{Plain: madeUp.StandIn, Encrypted: true}
	return file, file.makeStandIn(format, data)
}

// value returns what stands for an encrypted value, given the usual stand-in of its type.
func (k *keyless) value(ciphertext string, usual *yaml.Node) *yaml.Node {
	switch isNew := k.isNew(ciphertext); {
	case usual.Tag == "!!str" && usual.Value != "":
		// It passes for base64 of text, and is as long as the usual one unless that is too short to be unique.
		word := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%.6x", sha256.Sum256([]byte(ciphertext))))
		usual.Value = strings.Repeat(word, 1+len(usual.Value)/len(word))[:max(len(word), len(usual.Value))]
	case isNew: // A number or a boolean has too few likely values to be derived from the ciphertext.
		return sops.StandIn(usual.Tag, 0, usual.Value)
	}
	return usual
}

// identify says which object a document is if even that is encrypted. It is named after its file.
func (k *keyless) identify(document *yaml.Node, index int) {
	if yamlfile.Field(document, "apiVersion").IsZero() || yamlfile.Field(document, "kind").IsZero() {
		return
	}
	words := regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(k.name), -1)
	name := fmt.Sprintf("encrypted-%s-%d", strings.Join(words, "-"), index+1)
	values := map[string]string{"apiVersion": "encrypted.invalid/v1", "kind": "Object", "metadata.name": name}
	if slices.ContainsFunc([]string{"data", "stringData"}, func(key string) bool {
		return !yamlfile.Field(document, key).IsZero()
	}) && sops.IsValue(yamlfile.Field(document, "kind").Value) {
		values["apiVersion"], values["kind"], values["type"] = "v1", "Secret", "Opaque"
	}
	values["metadata.namespace"] = "encrypted"
	for field, value := range values {
		if node := yamlfile.Field(document, strings.Split(field, ".")...); sops.IsValue(node.Value) {
			node.Tag, node.Value = "!!str", value
		}
	}
}
