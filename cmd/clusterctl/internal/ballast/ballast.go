// Package ballast spares a short run most of its garbage collections, which would take a fifth of its processor time.
//
// The collector runs whenever the heap has doubled, and a block that is never touched counts as heap without taking
// memory. A large run needs at most that much more, where a higher GOGC would multiply its memory. The package imports
// nothing, so that it is initialized before the libraries that allocate as they start.
package ballast

var block []byte //nolint:unused // it only has to exist

func init() { block = make([]byte, 48<<20) }
