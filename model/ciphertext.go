package model

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/sops"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// settleCiphertext keeps what SOPS has encrypted from reaching the cluster unnoticed, whichever way it took into the
// entry's objects.
func (e *overriding) settleCiphertext() error {
	if e.EncryptedValues == v1.KeepValues {
		return nil
	}
	var errs []error
	for i, m := range e.manifests {
		var err error
		if kind := kubeapi.KindOf(m.Object); kind.String() == "Secret" {
			e.manifests[i], err = e.openSecret(m)
		} else if kind.Kind != sops.OperatorKind {
			nested.Each(m.Object.Object, func(text string) {
				// Text of several lines is a whole file, such as a manual or one that a pod decrypts.
				if sops.HoldsCiphertext(text) && !strings.Contains(strings.TrimSpace(text), "\n") &&
					!strings.Contains(text, `"sops"`) {
					err = errLooseCiphertext
				}
			})
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: addon %s: %s %s: %w", m.Source, e.Name, m.Object.GetKind(),
				m.Object.GetName(), err))
		}
	}
	return errors.Join(errs...)
}

var errLooseCiphertext = errors.New("a value in it is still encrypted by SOPS, and would be applied as ciphertext: " +
	"keep encrypted values in a whole file as sops wrote it, such as one of valuesFiles, or add " +
	"`encryptedValues: keep` to the entry if the ciphertext is meant")

// openSecret returns a Secret in which each value that is an encrypted file is decrypted, if the entry asks for that.
func (e *entry) openSecret(m *kube.Manifest) (*kube.Manifest, error) {
	opened := m
	for _, section := range []string{"data", "stringData"} {
		for _, key := range slices.Sorted(maps.Keys(nested.Map(m.Object.Object, section))) {
			value := nested.String(m.Object.Object, section, key)
			if section == "data" {
				decoded, _ := base64.StdEncoding.DecodeString(value) // The reader has checked it.
				value = string(decoded)
			}
			if !sops.HoldsCiphertext(value) {
				continue
			}
			if format, _ := sops.FormatOf(key, []byte(value)); format == sops.NotEncrypted {
				return m, errLooseCiphertext
			}
			if e.EncryptedValues != v1.DecryptValues {
				return m, fmt.Errorf("the value of %q is a file that SOPS has encrypted: add `encryptedValues: "+
					"decrypt` to the entry to store its plain text, as Flux does, or `encryptedValues: keep` to store "+
					"it encrypted, as kubectl does", key)
			}
			file, err := e.reader.Decrypt.Open(m.Object.GetName()+"/"+key, []byte(value))
			if err != nil {
				return m, fmt.Errorf("the value of %q %w", key, err)
			}
			if opened == m {
				opened = new(*m)
				opened.Object = m.Object.DeepCopy()
			}
			// The plain text need not be UTF-8, which stringData would have to be.
			delete(nested.Map(opened.Object.Object, section), key)
			nested.EnsureMap(opened.Object.Object, "data")[key] = base64.StdEncoding.EncodeToString(file.Plain)
			opened.Sensitive = append(slices.Clip(opened.Sensitive), nested.Pointer("/data/"+key))
		}
	}
	return opened, nil
}
