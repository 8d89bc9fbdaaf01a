// Package tasks says what a run needs of a task and of a target, beyond what the engine does. Each package below it is
// one target, or a provider for one.
package tasks

import "github.com/clusterctl/clusterctl/upup"

// Task is a task that a spec can ask for. A type that lacks one of these methods would be missing from saved plans or
// from revisions, so the model does not accept it.
type Task interface {
	upup.Task
	// Content returns what the task asks for, as a JSON value. Saved plans hold its digest, so its form must never
	// change, and it must hold no sensitive value: the digest of a value that can be guessed gives the value away.
	Content() any
	// Secrets returns the sensitive values that Content leaves out, in each form that a user may have written them.
	Secrets() []string
	// Encode returns the task as a revision stores it, or false if the task only reads. A dependency for which declared
	// returns false is inferred again on the way back, and need not be stored.
	Encode(declared func(dependency upup.Key) bool) (Stored, bool)
	Traits() Traits
}

// Traits are the ways in which a task differs from the usual one, which returns the zero value.
type Traits struct {
	// Address is the address that plans give the task's object, if that may differ from the task's key.
	Address upup.Key
	// Hook is set if the task runs something at an event, and is not kept in place.
	Hook bool
	// Redacted is set if the task comes from a revision that has left out some of its values.
	Redacted bool
	// OptionalInput is set if the task leaves things as they are, with a warning, while its input is empty.
	OptionalInput bool
	// Warnings are what validate and status say about the task.
	Warnings []string
}

// Of returns the tasks of a graph that the model has built, with each after its dependencies.
func Of(graph *upup.Graph) []Task {
	var all []Task
	for _, task := range graph.Tasks() {
		all = append(all, task.(Task))
	}
	return all
}

// Find returns the task with this key in a graph that the model has built, or nil.
func Find(graph *upup.Graph, key upup.Key) Task {
	task, _ := graph.Task(key).(Task)
	return task
}

// Filter returns the tasks that have the type T, which lets a target pick its own.
func Filter[T Task](all []Task) (own []T) {
	for _, task := range all {
		if typed, ok := task.(T); ok {
			own = append(own, typed)
		}
	}
	return own
}
