package kube

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
)

const (
	hidden = "(sensitive)"
	// secretsAnnotation is on a pod template, and changes when the Secrets in Manifest.RestartOn do.
	secretsAnnotation = markPrefix + "secrets"
)

func (it *item) isSecret() bool { return it.kind.GroupKind() == kindSecret() }

// stampSecrets makes a workload's pod template depend on the Secrets that it must restart for.
func (p *planner) stampSecrets(it *item) {
	manifest, ok := it.task.(*Manifest)
	if !ok || len(manifest.RestartOn) == 0 {
		return
	}
	stamp := hmac.New(sha256.New, []byte(string(p.owner)+" "+string(it.address)))
	for _, key := range manifest.RestartOn {
		if secret := p.items[key]; secret != nil {
			_ = json.NewEncoder(stamp).Encode(secret.want.Object["data"]) // it holds JSON values only
		}
	}
	ensureMap(it.want.Object, "spec", "template", "metadata", "annotations")[secretsAnnotation] = hex.EncodeToString(stamp.Sum(nil)[:8])
}

// leaveFilledValues drops the empty values of a wanted Secret that someone has filled in since. Publishers put those
// where their controller will write a key or a certificate.
func (p *planner) leaveFilledValues(it *item, live *unstructured.Unstructured) {
	if !it.isSecret() {
		return
	}
	data := mapAt(it.want.Object, "data")
	for key, value := range data {
		filled := func(m manager) bool {
			return m.name() != p.owner.manager() && (!m.isInstaller() || m.holdsMarks()) && m.fields().at("data", key) != nil
		}
		if value == "" && stringAt(live.Object, "data", key) != "" && slices.ContainsFunc(managersOf(live), filled) {
			if delete(data, key); len(data) == 0 {
				delete(it.want.Object, "data")
			}
		}
	}
}

// withoutSecretValues returns the object with a Secret's values hidden. It may share memory with the original.
func withoutSecretValues(object *unstructured.Unstructured) *unstructured.Unstructured {
	if object.GetKind() != "Secret" || object.GetAPIVersion() != "v1" {
		return object
	}
	content := clone(object.Object)
	hideValues(content)
	return &unstructured.Unstructured{Object: content}
}

func hideValues(secret map[string]any) {
	for _, section := range []string{"data", "stringData"} {
		if secret[section] != nil && mapAt(secret, section) == nil {
			secret[section] = hidden
		}
		for key := range mapAt(secret, section) {
			mapAt(secret, section)[key] = hidden
		}
	}
}

// foreignAnnotation reports a Secret's annotation that is not the manifest's. Tools keep whole copies in those.
func (it *item) foreignAnnotation(key any) bool {
	name, _ := key.(string)
	return it.isSecret() && (it.want == nil || annotation(it.want, name) == "")
}

// redact hides all that is secret in a document, in place.
func (it *item) redact(content map[string]any) upup.Document {
	if template := mapAt(content, "spec", "template", "metadata", "annotations"); template[secretsAnnotation] != nil {
		template[secretsAnnotation] = hidden
	}
	if !it.isSecret() {
		return content
	}
	hideValues(content)
	annotations := mapAt(content, "metadata", "annotations")
	for key := range annotations {
		if annotations[key] = it.scrub(stringAt(annotations, key)); it.foreignAnnotation(key) {
			annotations[key] = hidden
		}
	}
	return content
}

func (it *item) redactField(d difference) upup.Field {
	field := d.field()
	last := d.path[len(d.path)-1]
	secret := last == secretsAnnotation || it.isSecret() && (d.path[0] == "data" || d.path[0] == "stringData" ||
		slices.Contains(d.path, any("annotations")) && it.foreignAnnotation(last))
	for _, value := range []*upup.Value{&field.Before, &field.After} {
		if value.Text = it.scrub(value.Text); secret && value.Kind != upup.Absent {
			*value = upup.Value{Kind: upup.Sensitive}
		}
	}
	return field
}

// scrub removes a Secret's values, wanted or live, from a text that the server or a webhook wrote.
func (it *item) scrub(text string) string {
	if !it.isSecret() {
		return text
	}
	var forms []string
	for _, object := range []*unstructured.Unstructured{it.want, it.live} {
		if object == nil {
			continue
		}
		for key := range mapAt(object.Object, "data") {
			encoded := stringAt(object.Object, "data", key)
			raw, _ := base64.StdEncoding.DecodeString(encoded)
			quoted := strconv.Quote(string(raw))
			forms = append(append(forms, encoded, quoted[1:len(quoted)-1]), strings.Split(string(raw), "\n")...)
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	const shortest = 4 // hiding every "a" would give the value away rather than keep it
	for _, form := range forms {
		if len(form) >= shortest {
			text = strings.ReplaceAll(text, form, hidden)
		}
	}
	return text
}

func (it *item) scrubAll(texts []string) []string {
	for i := range texts {
		texts[i] = it.scrub(texts[i])
	}
	return texts
}

// scrubError returns an error that is safe to show, and short enough: some quote a whole pod template.
func (it *item) scrubError(err error) error {
	if err == nil {
		return nil
	}
	const longest = 1500
	message := it.scrub(err.Error())
	if it.isSecret() && isMalformed(err) {
		message = "it has an unknown field or a value that is not a string (the server's message would show the values)"
	}
	if len(message) > longest {
		message = strings.ToValidUTF8(message[:longest], "") + "…"
	}
	return &scrubbedError{message, err}
}

// scrubbedError answers errors.Is like the original, but does not hand it out.
type scrubbedError struct {
	message string
	cause   error
}

func (e *scrubbedError) Error() string        { return e.message }
func (e *scrubbedError) Is(target error) bool { return errors.Is(e.cause, target) }
