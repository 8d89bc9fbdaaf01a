package reader

import (
	"slices"
)

// maxSharedBytes keeps what is parsed outside a Reader's own limits small.
const maxSharedBytes = 256 << 10

// decodeOnce is decode for readers that share their Parsed. Each gets a copy of what the first one made of a document.
func (r *Reader) decodeOnce(doc document) decoded {
	if r.Parsed == nil || doc.substitute != nil || doc.rendered || doc.lineOnDisk != nil ||
		len(doc.text) > maxSharedBytes {
		return r.decode(doc)
	}
	type key struct {
		file, text    string
		offset, minor int
	}
	first, _ := r.Parsed.Get(key{doc.file, string(doc.text), doc.offset, r.Minor},
		func() (any, error) {
			alone := &Reader{Minor: r.Minor}
			result := alone.decodeAll([]document{doc})[0]
			// Those count against each reader.
			if len(result.errs) > 0 || alone.aliasBytes.Load()+alone.mappings.Load() > 0 {
				return []Object(nil), nil
			}
			return result.objects, nil
		})
	objects := slices.Clone(first.([]Object))
	if objects == nil {
		return r.decode(doc)
	}
	for i := range objects {
		objects[i].Unstructured, objects[i].Warnings = objects[i].DeepCopy(), slices.Clone(objects[i].Warnings)
	}
	return decoded{objects: objects}
}
