// Package encrypted opens the files that SOPS has encrypted, and finds the fields that depend on their values.
//
// Each file comes with a masked copy, in which a stand-in takes the place of every encrypted value. A source is built
// from both, and whatever differs is sensitive, however it was copied, encoded or hashed on the way.
package encrypted

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/model/sources"
)

// File is a file's content, whether or not it was encrypted.
type File struct {
	// Plain is the content to use. If the file was encrypted, no error may quote it: report the one that StandIn gives.
	Plain []byte
	// StandIn is Plain with other values of the same type in place of the encrypted ones. An object keeps its
	// apiVersion, kind, name and namespace, which every plan shows.
	StandIn   []byte
	Encrypted bool
	// Unchecked means that there was no key, and that Plain holds stand-ins too. Only a validation goes on like that.
	Unchecked bool
	// Opaque means that StandIn does not say which objects the file holds.
	Opaque bool

	lines map[int]int
	// keyless, if set, makes up the stand-ins.
	keyless *keyless
}

// Line returns the line of the file on disk that a line of Plain comes from.
func (f File) Line(plain int) int {
	if !f.Encrypted {
		return plain
	}
	for plain > 0 && f.lines[plain] == 0 {
		plain--
	}
	return max(f.lines[plain], 1)
}

// Decrypter opens files for one build.
type Decrypter struct {
	decrypt   func(name string, encrypted []byte) ([]byte, error)
	unchecked func(note string)
	isNew     func(ciphertext string) bool // It is set if nothing is to be decrypted.
}

// NewDecrypter returns one that decrypts as the sources say, until the context ends.
func NewDecrypter(ctx context.Context, from sources.Sources) Decrypter {
	if from.Decrypt == nil || from.Keyless != nil {
		return Decrypter{isNew: from.Keyless}
	}
	return Decrypter{decrypt: func(name string, encrypted []byte) ([]byte, error) {
		return from.Decrypt(ctx, name, encrypted)
	}, unchecked: from.Unchecked}
}

// Open decrypts a file if it is encrypted. An error's text is to follow the file's name.
func (d Decrypter) Open(name string, data []byte) (File, error) {
	format, err := sops.FormatOf(name, data)
	switch {
	case err != nil:
		return File{}, err
	case format == sops.NotEncrypted:
		return File{Plain: data, StandIn: data}, nil
	case d.isNew != nil:
		return (&keyless{name, d.isNew}).open(format, data)
	case d.decrypt == nil:
		return File{}, errors.New("is encrypted, but only local files are decrypted, and only by the clusterctl " +
			"command: check it in, and give its path")
	}
	file := File{Encrypted: true}
	file.Plain, err = d.decrypt(name, data)
	// Sops stores a binary file as JSON with the one key "data", so only the content tells the two apart.
	if format == sops.JSON {
		asBinary := name + ".bin"
		if other, _ := sops.FormatOf(asBinary, data); other == sops.Binary && (err != nil || wrapsJSON(file.Plain)) {
			if format = other; err == nil {
				file.Plain, err = d.decrypt(asBinary, data)
			}
		}
	}
	if file.Unchecked = errors.Is(err, sops.ErrNoKey) && d.unchecked != nil; file.Unchecked {
		cause, _, _ := strings.Cut(err.Error(), ":") // without the remedy, since nothing is wrong
		d.unchecked(fmt.Sprintf("the encrypted values of %s were not checked: it %s", name, cause))
	} else if err != nil {
		return File{}, err
	}
	if err := file.makeStandIn(format, data); err != nil || !file.Unchecked {
		return file, err
	}
	file.Plain = file.StandIn
	err = file.makeStandIn(format, data) // Other stand-ins show which fields depend on these.
	return file, err
}

// WithoutKey opens a file and decrypts nothing. Plain and StandIn have different stand-ins for each encrypted value, so
// that comparing them tells which values those are.
func WithoutKey(name string, data []byte) (File, error) {
	return Decrypter{
		decrypt:   func(string, []byte) ([]byte, error) { return nil, sops.ErrNoKey },
		unchecked: func(string) {},
	}.Open(name, data)
}

// wrapsJSON reports whether the value of the key "data" is itself the text of a JSON file, comments allowed.
func wrapsJSON(plain []byte) bool {
	var wrapper struct{ Data string }
	return json.Unmarshal(plain, &wrapper) == nil &&
		regexp.MustCompile(`^[\s\x{FEFF}\x{FFFD}]*([{\[]|//|/\*|$)`).MatchString(wrapper.Data)
}

// Skip notes what else a validation cannot check because of a file that is [File.Unchecked].
func (d Decrypter) Skip(note string) { d.unchecked(note) }
