// Package bridge lets the command reach what the module's root package must not promise to everyone.
package bridge

// Root is set once, by the root package, which imports this one. So its type cannot be named here: package private, in
// the command, says what it is.
var Root any
