package cache

import (
	"crypto/sha256"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// program identifies the code that is running, or is nil if that cannot be told. A version number would not do, since
// all builds from source have the same.
var program = sync.OnceValue(func() []byte {
	if info, ok := debug.ReadBuildInfo(); ok {
		if source := sourceOf(*info); source != "" {
			return []byte(source)
		}
	}
	return digestOfBinary()
})

// sourceOf describes a build whose source is all named by commits and checksums, or returns "". It leaves out the
// platform, so that a plan on a laptop can use what a run in CI has stored.
func sourceOf(info debug.BuildInfo) string {
	committed := info.Main.Sum != "" || slices.Contains(info.Settings, debug.BuildSetting{
		Key: "vcs.modified", Value: "false",
	})
	if !committed || slices.ContainsFunc(info.Deps, func(m *debug.Module) bool {
		return m.Sum == "" && (m.Replace == nil || m.Replace.Sum == "")
	}) {
		return ""
	}
	info.Settings = slices.DeleteFunc(slices.Clone(info.Settings), func(s debug.BuildSetting) bool {
		return s.Key == "GOOS" || strings.HasPrefix(s.Key, "GOA") || strings.HasPrefix(s.Key, "CGO_")
	})
	info.Deps = nil // Some are linked on one platform only, and the commit's go.sum names them all.
	return info.String()
}

// digestOfBinary relies on the build ID, a digest of the whole binary that Go puts into the first 32 KiB.
func digestOfBinary() []byte {
	path, err := os.Executable()
	if err != nil {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	digest := sha256.New()
	if _, err := io.CopyN(digest, file, 64<<10); err != nil {
		return nil
	}
	return digest.Sum(nil)
}
