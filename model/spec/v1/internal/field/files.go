package field

import (
	"strconv"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Files numbers the lines of several files in one sequence, so that one integer is a position. In the first file,
// it is the line itself.
type Files []string

// linesPerFile is more than a file can have.
const linesPerFile = 2 * yamlfile.MaxBytes

// Add returns what to add to a line of the new file.
func (f *Files) Add(name string) int {
	*f = append(*f, name)
	return (len(*f) - 1) * linesPerFile
}

// PlaceOf returns the place among the files of the one that a position is in.
func PlaceOf(position int) int { return position / linesPerFile }

// Locate returns the file and line of a position.
func (f Files) Locate(position int) (file string, line int) {
	return f[PlaceOf(position)], position % linesPerFile
}

// Source returns a position as "file:line".
func (f Files) Source(position int) string {
	file, line := f.Locate(position)
	return file + ":" + strconv.Itoa(line)
}
