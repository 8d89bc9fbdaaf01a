package reader

// Built is an object that a tool has made from a file.
type Built struct {
	File string
	JSON []byte
}

// ReadBuilt checks such objects like any others. They have a file, but no line.
func (r *Reader) ReadBuilt(at Path, built []Built) ([]Object, error) {
	documents := make([]document, len(built))
	for i, object := range built {
		if err := r.count(at, int64(len(object.JSON))); err != nil {
			return nil, err
		}
		documents[i] = document{file: object.File, text: object.JSON, generated: true, lineOnDisk: func(int) int {
			return 0
		}}
	}
	return r.objectsOf(at, documents)
}

// CheckYAML finds, in a file that a tool is about to parse, what would make it run out of memory or lose a value.
func CheckYAML(at Path, data []byte) error {
	text, err := asUTF8(at, data)
	if err != nil {
		return err
	}
	var limits Reader
	for doc := range split(at.Shown, text) {
		roots, err := doc.parse(doc.countValues())
		if err == nil {
			err = limits.checkSize(doc, roots)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
