package upup_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/clusterctl/clusterctl/upup"
)

func chains(count, length int) []upup.Task {
	var tasks []upup.Task
	for c := range count {
		var previous []upup.Key
		for i := range length {
			key := upup.Key(fmt.Sprintf("Job/%d/%d", c, i))
			tasks, previous = append(tasks, create(key, previous...)), []upup.Key{key}
		}
	}
	return tasks
}

func runAll(b *testing.B, tasks []upup.Task, target *scripted[*job], parallelism int) {
	plan := planOf(b, upup.PlanOptions{}, tasks, upup.Bind("test", target, 1))
	if result, err := plan.Execute(b.Context(), upup.ExecuteOptions{Parallelism: parallelism}); err != nil ||
		!result.OK() {
		b.Fatal(err, result)
	}
}

// BenchmarkUnevenChains runs 20 chains of 10 tasks, which take 10 ms or, one in ten, 300 ms.
func BenchmarkUnevenChains(b *testing.B) {
	const count, length = 20, 10
	tasks, random := chains(count, length), rand.New(rand.NewPCG(1, 1))
	takes := map[upup.Key]time.Duration{}
	var critical, chain time.Duration
	for i, task := range tasks {
		took := 10 * time.Millisecond
		if random.IntN(10) == 0 {
			took = 300 * time.Millisecond
		}
		if i%length == 0 {
			chain = 0
		}
		chain += took
		takes[task.Meta().Key], critical = took, max(critical, chain)
	}
	target := &scripted[*job]{apply: func(_ context.Context, c upup.Change[*job]) error {
		time.Sleep(takes[c.Address])
		return nil
	}}
	for b.Loop() {
		runAll(b, tasks, target, count)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(critical), "x-critical-path")
}

// BenchmarkOverhead checks the graph, plans and executes 100,000 tasks that do nothing.
func BenchmarkOverhead(b *testing.B) {
	tasks := chains(10_000, 10)
	for b.Loop() {
		runAll(b, tasks, &scripted[*job]{}, 16)
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(tasks)), "µs/task")
}
