package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
)

const (
	partSize = 768 << 10 // a Secret holds 1 MiB
	// maxUnpacked is far above the largest spec, and only stops a part that was made to fill the memory.
	maxUnpacked = 1 << 30
)

// blob is gzipped JSON, cut into parts. It lists their names.
type blob []string

// parts are named by the digest of their content, so a damaged one is as good as missing.
type parts map[string][]byte

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

func (p parts) add(packed []byte) (b blob) {
	for part := range slices.Chunk(packed, partSize) {
		name := digest(part)
		p[name], b = part, append(b, name)
	}
	return b
}

func pack(write func(*json.Encoder) error) []byte {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	_ = write(json.NewEncoder(packer))                        // JSON values, into memory
	_ = packer.Close()
	return packed.Bytes()
}

func (s *Store) part(r *Revision, name string) []byte {
	if part := r.own[name]; part != nil {
		return part
	}
	return s.shared[name]
}

// open returns a revision's blob, unpacked.
func (s *Store) open(r *Revision, b blob) ([]byte, error) {
	var packed []byte
	for _, name := range b {
		packed = append(packed, s.part(r, name)...)
	}
	return unpack(packed)
}

func unpack(packed []byte) ([]byte, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	// gzip ends with the size. Growing the buffer would take as long as filling it, and leave much of it unused.
	const bestRatio = 1032
	size := min(int(binary.LittleEndian.Uint32(packed[len(packed)-4:])), bestRatio*len(packed), maxUnpacked)
	text := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = text.ReadFrom(io.LimitReader(unpacker, maxUnpacked))
	return text.Bytes(), err
}

// parts returns the names of all that a revision is made of.
func (r *Revision) parts() []string { return append(slices.Concat(r.Layers...), r.Changed...) }
