// Package charts tests two properties of charts through the built binary, on seeded random cases: that an addon ends
// as Helm would have left it, and that no password changes by accident.
package charts
