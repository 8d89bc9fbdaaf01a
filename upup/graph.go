package upup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Graph is a set of tasks with unique keys, whose dependencies all exist and form no cycle.
type Graph struct {
	tasks []Task
	metas []Meta
	index map[Key]int
	order []int // dependencies first
}

// NewGraph checks the tasks and reports every duplicate key and missing dependency, or else the first cycle.
func NewGraph(tasks []Task) (*Graph, error) {
	g := &Graph{tasks: tasks, metas: make([]Meta, len(tasks)), index: make(map[Key]int, len(tasks))}
	var errs []error
	for i, task := range tasks {
		meta := task.Meta()
		g.metas[i] = meta
		if first, taken := g.index[meta.Key]; taken {
			errs = append(errs, duplicateError(g.metas[first], meta))
			continue
		}
		g.index[meta.Key] = i
	}
	dependencies := make([][]int, len(tasks))
	for i := range g.metas {
		for _, key := range g.metas[i].Dependencies() {
			j, found := g.index[key]
			if !found {
				errs = append(errs, fmt.Errorf("%s depends on %s, which is not a task", g.metas[i].Key, key))
			}
			dependencies[i] = append(dependencies[i], j)
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if err := g.sort(dependencies); err != nil {
		return nil, err
	}
	return g, nil
}

// Tasks returns the tasks with each after its dependencies, and otherwise in the order given.
func (g *Graph) Tasks() []Task {
	tasks := make([]Task, len(g.order))
	for i, j := range g.order {
		tasks[i] = g.tasks[j]
	}
	return tasks
}

// Task returns the task with this key, or nil.
func (g *Graph) Task(key Key) Task {
	if i, found := g.index[key]; found {
		return g.tasks[i]
	}
	return nil
}

func duplicateError(first, second Meta) error {
	here, there := cmp.Or(first.Source, first.Group), cmp.Or(second.Source, second.Group)
	if here == "" || there == "" {
		return fmt.Errorf("%s is defined twice: remove one", first.Key)
	}
	return fmt.Errorf("%s is defined twice, in %s and in %s: remove one", first.Key, here, there)
}

func (g *Graph) sort(dependencies [][]int) error {
	const unseen, onPath, placed = 0, 1, 2
	state := make([]uint8, len(g.tasks))
	g.order = make([]int, 0, len(g.tasks))
	var path []int
	var visit func(i int) error
	visit = func(i int) error {
		if state[i] == onPath {
			return g.cycleError(append(path[slices.Index(path, i):], i))
		}
		if state[i] != unseen {
			return nil
		}
		state[i], path = onPath, append(path, i)
		for _, j := range dependencies[i] {
			if err := visit(j); err != nil {
				return err
			}
		}
		state[i], path = placed, path[:len(path)-1]
		g.order = append(g.order, i)
		return nil
	}
	for i := range g.tasks {
		if err := visit(i); err != nil {
			return err
		}
	}
	return nil
}

func (g *Graph) cycleError(cycle []int) error {
	keys := make([]string, len(cycle))
	for i, j := range cycle {
		keys[i] = string(g.metas[j].Key)
	}
	return fmt.Errorf("dependency cycle: %s: remove one of these dependencies", strings.Join(keys, " -> "))
}
