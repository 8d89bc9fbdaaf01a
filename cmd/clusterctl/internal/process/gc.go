package process

import (
	"os"
	"runtime"
	"runtime/debug"
)

// CollectLate puts off the first garbage collection until the program has 80 MiB. Most plans end before that,
// and would otherwise spend a sixth of its time on collections that free little.
func CollectLate() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	limit, percent := debug.SetMemoryLimit(80<<20), debug.SetGCPercent(-1)
	runtime.AddCleanup(new([32]byte), func(struct{}) { // It runs after that collection.
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}, struct{}{})
}
