package order

import "slices"

// event is a task's being written, its being ready, or a moment that stands for a whole set of those.
type event int

func writtenEvent(task int) event { return event(2 * task) }
func readyEvent(task int) event   { return event(2*task + 1) }

// events lists, for each event, those that it waits for.
type events [][]event

func (g *events) newEvent() event {
	*g = append(*g, nil)
	return event(len(*g) - 1)
}

func (g *events) wait(from, to event) { (*g)[from] = append((*g)[from], to) }

// waitUnlessCyclic adds the edges that close no cycle, and returns them. It takes linear time unless there is a
// cycle, and then searches only for the edges around it.
func (g *events) waitUnlessCyclic(edges []edge) []edge {
	for _, e := range edges {
		g.wait(e.from, e.to)
	}
	rank := g.ranks()
	for _, e := range edges {
		(*g)[e.from] = (*g)[e.from][:len((*g)[e.from])-1]
	}

	var added []edge
	search := g.newSearch()
	for _, e := range edges {
		if rank[e.from] == unranked && rank[e.to] == unranked && search.run(e.to, e.from) {
			continue
		}
		g.wait(e.from, e.to)
		added = append(added, e)
	}
	return added
}

const unranked = 0

// ranks numbers the events so that each has a lower rank than all that it waits for. An event that is in a cycle,
// or that a cycle waits for, stays unranked.
func (g *events) ranks() []int {
	waiters := make([]int, len(*g))
	for _, awaited := range *g {
		for _, to := range awaited {
			waiters[to]++
		}
	}
	queue := make([]event, 0, len(*g))
	for e, count := range waiters {
		if count == 0 {
			queue = append(queue, event(e))
		}
	}
	rank := make([]int, len(*g))
	for i := 0; i < len(queue); i++ {
		rank[queue[i]] = i + 1
		for _, to := range (*g)[queue[i]] {
			if waiters[to]--; waiters[to] == 0 {
				queue = append(queue, to)
			}
		}
	}
	return rank
}

func (g *events) acyclic() bool { return !slices.Contains(g.ranks(), unranked) }

// search finds what an event waits for, directly or not. One value serves many runs without being cleared.
type search struct {
	graph  *events
	seenIn []int
	runs   int
}

const noEvent event = -1

func (g *events) newSearch() *search { return &search{graph: g, seenIn: make([]int, len(*g))} }

// run visits what start waits for, and reports whether it met goal.
func (s *search) run(start, goal event) bool {
	s.runs++
	s.seenIn[start] = s.runs
	for queue := []event{start}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == goal {
			return true
		}
		for _, to := range (*s.graph)[queue[0]] {
			if !s.saw(to) {
				s.seenIn[to], queue = s.runs, append(queue, to)
			}
		}
	}
	return false
}

// saw reports whether the last run visited an event.
func (s *search) saw(e event) bool { return s.seenIn[e] == s.runs }
