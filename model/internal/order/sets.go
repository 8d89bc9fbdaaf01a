package order

import (
	"cmp"
	"maps"
	"slices"
)

// maxFan is the most dependencies that one wait between two sets of objects is spelt out as.
const maxFan = 20_000

// setWait says that all objects of one set wait for all of another. In the graph of events it takes an edge for
// each member. The engine has no such thing, so it is spelt out last.
type setWait struct {
	waiters, awaited []*object
	untilReady       bool
}

// orderAddons records dependsOn.
func (in *inference) orderAddons(dependsOn map[string][]string) []setWait {
	var waits []setWait
	for _, addon := range slices.Sorted(maps.Keys(dependsOn)) {
		wait, start := setWait{waiters: in.byAddon[addon], untilReady: true}, in.newEvent()
		names := slices.Clone(dependsOn[addon])
		for i := 0; i < len(names); i++ {
			wait.awaited = append(wait.awaited, in.byAddon[names[i]]...)
			// An empty addon is ready when those that it depends on are.
			for _, next := range dependsOn[names[i]] {
				if len(in.byAddon[names[i]]) == 0 && !slices.Contains(names, next) {
					names = append(names, next)
				}
			}
		}
		for _, o := range wait.waiters {
			in.wait(o.written, start)
		}
		for _, o := range wait.awaited {
			in.wait(start, wait.eventOf(o))
		}
		waits = append(waits, wait)
	}
	return waits
}

// orderServices puts the Services that ask for an address before those that take any, which could be that one.
func (in *inference) orderServices() setWait {
	var wait setWait
	var free []*object
	allocated := in.newEvent()
	late := in.waitingForReadiness()
	for _, o := range in.byKind[kindService] {
		switch address := cmp.Or(o.text("/spec/clusterIP"), o.text("/spec/clusterIPs/*")); {
		case address == "None" || o.text("/spec/type") == "ExternalName":
		case address == "":
			free = append(free, o)
		case !late[o.written]: // What it waits for could itself need one of the other Services.
			wait.awaited = append(wait.awaited, o)
			in.wait(allocated, o.written)
		}
	}
	search := in.newSearch()
	search.run(allocated, noEvent)
	for _, o := range free {
		if !search.saw(o.written) {
			wait.waiters = append(wait.waiters, o)
			in.wait(o.written, allocated)
		}
	}
	return wait
}

// waitingForReadiness marks the events that wait, directly or not, for some workload to be ready.
func (in *inference) waitingForReadiness() []bool {
	late, byRank := make([]bool, len(in.events)), make([]event, len(in.events))
	for _, o := range in.objects {
		late[o.ready] = o.pod != nil
	}
	for e, rank := range in.ranks() {
		byRank[rank-1] = event(e)
	}
	for _, e := range slices.Backward(byRank) {
		late[e] = late[e] || slices.ContainsFunc(in.events[e], func(awaited event) bool { return late[awaited] })
	}
	return late
}

func (w setWait) eventOf(o *object) event {
	if w.untilReady && !o.NoWait && o.kind != kindClaim { // The pod that binds a claim may be among the waiters.
		return o.ready
	}
	return o.written
}

// spellOut turns the wait into dependencies between tasks, without one for each pair where the sets are large.
func (w setWait) spellOut(rank []int) {
	if len(w.waiters) == 0 {
		return
	}
	leaders := w.waiters
	if w.untilReady {
		// The rest of an addon follows its leaders anyway. But an unchanged task does not check what it needs, so
		// a workload that was already broken holds back only those that name it themselves.
		leaders = slices.DeleteFunc(slices.Clone(leaders), func(o *object) bool { return o.followsOwn })
		workloads := slices.DeleteFunc(slices.Clone(w.awaited), func(o *object) bool { return o.pod == nil })
		if len(w.waiters)*len(workloads) <= maxFan {
			w.connect(w.waiters, workloads)
		}
	}
	if len(leaders)*len(w.awaited) > maxFan {
		gate := slices.MaxFunc(leaders, func(a, b *object) int { return rank[a.written] - rank[b.written] })
		for _, o := range leaders {
			if o != gate {
				o.after = append(o.after, gate.key) // The gate waits for none of them, by its rank.
			}
		}
		leaders = []*object{gate}
	}
	w.connect(leaders, w.awaited)
}

func (w setWait) connect(waiters, awaited []*object) {
	for _, waiter := range waiters {
		for _, o := range awaited {
			edge{waiter.written, w.eventOf(o), waiter, o}.keep()
		}
	}
}
