// Package upup is the task graph engine. It knows no cloud and no spec.
//
// Tasks say what should exist, and form a [Graph]. [NewPlan] asks each [Target] how its side differs from its tasks,
// and [Plan.Execute] makes those changes in dependency order.
package upup

import "strings"

// Key is a task's address, such as "DNSRecord/www.example.com/A". It is unique in a graph.
type Key string

// Type returns the part of the key before the first slash.
func (k Key) Type() string {
	name, _, _ := strings.Cut(string(k), "/")
	return name
}

// Task is a plain value that describes one thing that should exist.
type Task interface {
	Meta() Meta
}

// Meta is all that the engine knows about a task.
type Meta struct {
	Key Key
	// Type names the task type for lifecycle overrides, where that is not already the key's type.
	Type string
	// Group is the heading that people see the task under, such as "zone example.com" or "addon metallb".
	// Nothing is deleted from a group while the rest of it is not ready.
	Group string
	// Addon names the part of a [Scope] that the task is in. It is empty for a task that is in none.
	Addon string
	// Source is where the user asked for the task, as "file:line". It may be empty.
	Source string

	// Needs lists the tasks that must be ready before this one starts.
	Needs []Key
	// After lists the tasks that must be written, though not yet ready, before this one starts.
	After []Key
	// Input names the task whose output this one takes, if any.
	Input Key

	Lifecycle Lifecycle
}

// Dependencies returns every task that this one comes after, for whichever reason.
func (m Meta) Dependencies() []Key {
	keys := make([]Key, 0, len(m.Needs)+len(m.After)+1)
	keys = append(append(keys, m.Needs...), m.After...)
	if m.Input != "" {
		keys = append(keys, m.Input)
	}
	return keys
}
