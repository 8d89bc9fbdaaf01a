// Package tests tries the built binary from outside, with the scripts in testdata/script.
// docs/contributing.md lists their commands.
package tests
