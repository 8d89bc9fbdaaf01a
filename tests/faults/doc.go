// Package faults runs the built binary behind a faulty proxy in front of both targets, and checks that one plain
// rerun repairs whatever the fault left.
//
// go test runs a slice of the campaign. With -soak it runs all of it, and -seed picks other random cases.
package faults
