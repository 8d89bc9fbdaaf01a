package planfile

import (
	"fmt"
	"slices"
)

// Fleet is what a fleet's plan has in place of an owner, targets, changes and tasks.
type Fleet struct {
	Name      string    `json:"name"`
	Selection Selection `json:"selection"`
	// Clusters are in the order of the rollout.
	Clusters []Member `json:"clusters"`
}

// Selection narrows a fleet by name. The zero value is all of it.
type Selection struct {
	Clusters     []string `json:"clusters,omitempty"`
	SkipClusters []string `json:"skip_clusters,omitempty"`
	Stages       []string `json:"stages,omitempty"`
}

// IsZero reports whether the selection names nothing.
func (s Selection) IsZero() bool { return len(s.Clusters)+len(s.SkipClusters)+len(s.Stages) == 0 }

// Member is one cluster's approved plan, which has no spec and no variables of its own.
type Member struct {
	Place
	Plan *Saved `json:"plan"`
}

// Place is a cluster's place in a rollout.
type Place struct {
	Name     string `json:"name"`
	Stage    string `json:"stage"`
	Parallel int    `json:"parallel"`
}

// Compare names each way in which a rollout is not the approved one.
func (f *Fleet) Compare(now []Place) (found []string) {
	then := map[string]Place{}
	for _, member := range f.Clusters {
		then[member.Name] = member.Place
	}
	for _, place := range now {
		switch was, known := then[place.Name]; {
		case !known:
			found = append(found, place.Name+" was added to the fleet")
		case was != place:
			found = append(found,
				fmt.Sprintf("%s was in the stage %s with parallel: %d, and is now in the stage %s with parallel: %d",
					place.Name, was.Stage, was.Parallel, place.Stage, place.Parallel))
		}
		delete(then, place.Name)
	}
	for _, member := range f.Clusters {
		if _, left := then[member.Name]; left {
			found = append(found, member.Name+" was removed from the fleet")
		}
	}
	if found == nil && !slices.EqualFunc(f.Clusters, now, func(m Member, place Place) bool {
		return m.Place == place
	}) {
		return []string{"the order of its stages or clusters has changed"}
	}
	return found
}

func (f *Fleet) isWhole() bool {
	return f == nil || !slices.ContainsFunc(f.Clusters, func(m Member) bool { return m.Plan == nil })
}
