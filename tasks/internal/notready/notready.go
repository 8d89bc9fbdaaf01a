// Package notready marks, in a task's output, an address whose node has only just stopped being ready. Such an address
// may stay in a record set, but is never added to one.
package notready

import "strings"

const mark = " (not ready)"

// Mark returns the output that stands for such an address.
func Mark(address string) string { return address + mark }

// Cut returns an output's address, and whether it was marked.
func Cut(output string) (address string, marked bool) { return strings.CutSuffix(output, mark) }
