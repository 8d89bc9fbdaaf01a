package fetch

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// maxUnpacked is the limit of Helm's loader.
const maxUnpacked = 100 << 20

// checkArchive keeps what can be no chart out of the lock and the cache, such as a login page or half a file.
func checkArchive(content []byte) error {
	zipped, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return errors.New("what the server sent is not a chart archive")
	}
	zipped.Multistream(false)
	unpacked := &io.LimitedReader{R: zipped, N: maxUnpacked}
	for files := tar.NewReader(unpacked); err == nil; {
		var file *tar.Header
		if file, err = files.Next(); err == nil &&
			(path.IsAbs(file.Name) || slices.Contains(strings.Split(file.Name, "/"), "..")) {
			return fmt.Errorf("the archive has a path that leads outside the chart: %q", file.Name)
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = io.Copy(io.Discard, unpacked) // gzip's checksum comes last
	}
	switch {
	case unpacked.N == 0:
		return fmt.Errorf("the archive unpacks to more than the limit of %d MiB", maxUnpacked>>20)
	case err != nil:
		return fmt.Errorf("the archive is truncated or damaged: %w", err)
	}
	return nil
}
