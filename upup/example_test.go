package upup_test

import (
	"context"
	"fmt"

	"github.com/clusterctl/clusterctl/upup"
)

// Setting is a task: one key of a store should have this value.
type Setting struct {
	Name, Value string
	Needs       []upup.Key
}

func (s Setting) Meta() upup.Meta {
	return upup.Meta{Key: upup.Key("Setting/" + s.Name), Needs: s.Needs}
}

// Store is the target that holds settings.
type Store map[string]string

func (s Store) Plan(_ context.Context, want []upup.Change[Setting]) (upup.Survey[Setting], error) {
	for i, change := range want {
		if live, exists := s[change.Task.Name]; !exists {
			want[i].Action = upup.Create
		} else if live != change.Task.Value {
			want[i].Action = upup.Update
		}
	}
	return upup.Survey[Setting]{Changes: want}, nil
}

func (s Store) Apply(_ context.Context, batch []upup.Change[Setting]) []error {
	for _, change := range batch {
		s[change.Task.Name] = change.Task.Value
		fmt.Println(change.Action, change.Address)
	}
	return make([]error, len(batch))
}

func (s Store) Ready(context.Context, upup.Change[Setting]) ([]string, error) { return nil, nil }

func Example() {
	ctx, store := context.Background(), Store{"colour": "red"}
	graph, _ := upup.NewGraph([]upup.Task{
		Setting{Name: "shade", Value: "dark", Needs: []upup.Key{"Setting/colour"}},
		Setting{Name: "colour", Value: "blue"},
	})
	for range 2 {
		plan, _ := upup.NewPlan(ctx, graph, upup.PlanOptions{}, upup.Bind("store", store, 1))
		fmt.Println(len(plan.Changes()), "changes")
		_, _ = plan.Execute(ctx, upup.ExecuteOptions{Parallelism: 1})
	}
	// Output:
	// 2 changes
	// update Setting/colour
	// create Setting/shade
	// 0 changes
}
