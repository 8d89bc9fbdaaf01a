package upup

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// schedule is a plan's steps wired together: who waits for whom, and for what.
type schedule struct {
	plan     *Plan
	noWait   bool
	nodes    [][]node // by binding, as the plan's entries
	barriers []*node
}

// node is one step in an execution or, without an entry, a barrier between sets of steps.
type node struct {
	*entry
	binding int

	pending int // how many events it still waits for
	// Who waits for this node to be written, to be ready, or to end in whichever way.
	onWritten, onReady, onEnded []*node

	readiness readiness
	source    *node // whose output it takes
	bundle    *bundle
	follows   *node  // the barrier behind the deletions in later targets that must come before this one
	group     *group // set where the group has deletions

	blocked  *node // the dependency that did not succeed
	held     error // why a deletion must not run
	state    State
	err      error
	tried    bool
	written  bool
	ended    bool
	attempts int
	timer    *time.Timer
	clock    *clock // set once it has been queued
	inCall   bool
}

// readiness says how much a node's readiness matters.
type readiness uint8

const (
	notChecked readiness = iota
	checkedOnce
	awaited
)

// bundle gathers changes that go to their target together.
type bundle struct {
	members []*node
	pending int
}

// group tracks whether what remains of a [Meta.Group] is ready.
type group struct {
	barrier *node
	unready *node
}

func (n *node) changes() bool { return n.entry != nil && n.step.Action != NoOp }

// prunes reports whether the node is a deletion that must wait until all else has succeeded.
func (n *node) prunes() bool {
	return n.entry != nil && n.removes() && n.step.Stage >= 0 && n.bundle == nil
}

// require raises a node's readiness, unless a lifecycle has taken it out of our hands.
func (n *node) require(level readiness) {
	if !n.step.Ignored && n.step.Kept == "" {
		n.readiness = max(n.readiness, level)
	}
}

func (n *node) waitFor(event *[]*node) {
	*event = append(*event, n)
	n.pending++
}

func newSchedule(plan *Plan, bindings []int, noWait bool) *schedule {
	s := &schedule{plan: plan, noWait: noWait, nodes: make([][]node, len(plan.bindings))}
	for _, b := range bindings {
		s.nodes[b] = make([]node, len(plan.entries[b]))
		for i := range plan.entries[b] {
			s.nodes[b][i].entry, s.nodes[b][i].binding = &plan.entries[b][i], b
		}
		gatherBundles(s.nodes[b])
	}
	for _, b := range bindings {
		for i := range s.nodes[b] {
			s.wireDependencies(&s.nodes[b][i])
		}
		s.wireDeletions(b)
	}
	s.wireAddons()
	return s
}

func gatherBundles(nodes []node) {
	bundles := map[string]*bundle{}
	for i := range nodes {
		n := &nodes[i]
		if !n.changes() || n.step.Bundle == "" {
			continue
		}
		if bundles[n.step.Bundle] == nil {
			bundles[n.step.Bundle] = &bundle{}
		}
		n.bundle = bundles[n.step.Bundle]
		n.bundle.pending++
		if n.step.Action == Delete {
			n.bundle.members = slices.Insert(n.bundle.members, 0, n)
		} else {
			n.bundle.members = append(n.bundle.members, n)
		}
	}
}

func (s *schedule) wireDependencies(n *node) {
	if (n.changes() || n.step.Await) && !s.noWait || n.changes() && n.step.Hook != "" {
		n.require(awaited)
	}
	for _, key := range n.meta.After {
		if dependency := s.find(key, n); dependency != nil {
			n.waitFor(&dependency.onWritten)
		}
	}
	for _, key := range n.meta.Needs {
		switch dependency := s.find(key, n); {
		case dependency == nil:
		case s.noWait && dependency.step.Hook == "":
			n.waitFor(&dependency.onWritten)
		default:
			n.waitFor(&dependency.onReady)
			if n.changes() {
				dependency.require(awaited)
			}
		}
	}
	if n.meta.Input != "" && n.changes() && n.input == nil {
		if n.source = s.find(n.meta.Input, n); n.source != nil {
			n.waitFor(&n.source.onReady)
			n.source.require(awaited)
		}
	}
}

// find returns the node that dependant must wait for, if there is one.
func (s *schedule) find(key Key, dependant *node) *node {
	index, found := s.plan.graph.index[key]
	if !found || dependant.step.Action == Delete {
		return nil
	}
	at := s.plan.place[index]
	switch {
	case at.binding < 0:
		return nil
	case len(s.nodes[at.binding]) == 0:
		if s.plan.Targets[at.binding].Err != nil {
			dependant.blocked = &node{entry: &entry{step: &Step{Address: key}}, state: Failed}
		}
		return nil
	}
	dependency := &s.nodes[at.binding][at.position]
	if dependency.bundle != nil && dependency.bundle == dependant.bundle {
		return nil
	}
	return dependency
}

// wireDeletions chains one target's work: negative stages, then all other changes, then the other stages.
func (s *schedule) wireDeletions(b int) {
	if !slices.ContainsFunc(s.plan.entries[b], func(e entry) bool { return e.removes() }) {
		return
	}
	nodes := s.nodes[b]
	stages := map[int][]*node{}
	var others []*node
	for i := range nodes {
		switch n := &nodes[i]; {
		case !n.changes():
		case n.removes() && n.bundle == nil:
			stages[n.step.Stage] = append(stages[n.step.Stage], n)
		default:
			others = append(others, n)
		}
	}
	if len(stages) == 0 {
		return
	}
	order := slices.Sorted(maps.Keys(stages))
	var chain [][]*node
	for _, stage := range order {
		chain = append(chain, stages[stage])
	}
	if early, _ := slices.BinarySearch(order, 0); len(others) > 0 {
		chain = slices.Insert(chain, early, others)
	}
	for i := 1; i < len(chain); i++ {
		barrier := s.newBarrier()
		for _, n := range chain[i-1] {
			barrier.waitFor(&n.onEnded)
			if n.step.Action == Delete {
				n.require(awaited)
			}
		}
		for _, n := range chain[i] {
			n.waitFor(&barrier.onEnded)
		}
	}
	s.wireGroups(nodes)
}

// wireGroups makes each deletion wait for the readiness of what remains of its group, changed or not.
func (s *schedule) wireGroups(nodes []node) {
	groups := map[string]*group{}
	for i := range nodes {
		if n := &nodes[i]; n.prunes() {
			if groups[n.meta.Group] == nil {
				groups[n.meta.Group] = &group{barrier: s.newBarrier()}
			}
			n.group = groups[n.meta.Group]
			n.waitFor(&n.group.barrier.onEnded)
		}
	}
	level := awaited
	if s.noWait {
		level = checkedOnce
	}
	for i := range nodes {
		n := &nodes[i]
		if g := groups[n.meta.Group]; g != nil && !n.removes() {
			n.group = g
			n.require(level)
			g.barrier.waitFor(&n.onEnded)
		}
	}
}

// wireAddons has an addon's deletions in the first target wait for those in the later ones, which may point at it.
func (s *schedule) wireAddons() {
	barriers := map[string]*node{}
	for n := range s.all {
		if n.binding > 0 && n.leavesAddon() {
			if barriers[n.meta.Addon] == nil {
				barriers[n.meta.Addon] = s.newBarrier()
			}
			barriers[n.meta.Addon].waitFor(&n.onReady)
		}
	}
	for n := range s.all {
		if barrier := barriers[n.meta.Addon]; barrier != nil && n.binding == 0 && n.prunes() {
			n.follows = barrier
			n.waitFor(&barrier.onEnded)
		}
	}
}

func (s *schedule) newBarrier() *node {
	s.barriers = append(s.barriers, &node{})
	return s.barriers[len(s.barriers)-1]
}

// all yields every step's node in the plan's order.
func (s *schedule) all(yield func(*node) bool) {
	for _, nodes := range s.nodes {
		for i := range nodes {
			if !yield(&nodes[i]) {
				return
			}
		}
	}
}

func (s *schedule) holdAll(why string) {
	for n := range s.all {
		if n.changes() {
			n.held = errors.New(why)
		}
	}
}

func (s *schedule) appendOutcomes(outcomes []Event) []Event {
	outcomes = slices.Grow(outcomes, len(s.plan.place))
	for n := range s.all {
		if n.changes() || n.state == Failed || n.state == Interrupted && n.readiness == awaited {
			outcomes = append(outcomes, n.event())
		}
	}
	return outcomes
}

func (n *node) event() Event {
	return Event{Step: n.step, State: n.state, Tried: n.tried, Written: n.written && n.changes(), Err: n.err}
}
