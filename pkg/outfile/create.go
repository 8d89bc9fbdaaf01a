package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Create writes new files that only the user can read: all of them, or none if anything at all is in one's place.
// It makes the folders that are missing. undo removes what it made.
func Create(files ...File) (undo func(), err error) {
	var made []string
	undo = func() {
		for _, path := range slices.Backward(made) {
			_ = os.Remove(path) // there is already an error to report
		}
	}
	var makeDir func(dir string)
	makeDir = func(dir string) {
		if parent := filepath.Dir(dir); parent != dir {
			makeDir(parent)
		}
		if os.Mkdir(dir, 0o700) == nil {
			made = append(made, dir)
		}
	}
	for _, file := range files {
		makeDir(filepath.Dir(file.Path))
		out, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			made = append(made, file.Path)
			_, err = out.Write(file.Data)
			err = errors.Join(err, out.Sync(), out.Close())
		} else if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("%s exists, so nothing was written: move it away, or work in another folder", file.Path)
		}
		if err != nil {
			undo()
			return nil, err
		}
	}
	return undo, nil
}
