package state

import (
	"context"

	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/upup"
)

// Repair is what the controller and one of its runs tell each other. The run's spec is that of a revision, and it
// stores none.
type Repair struct {
	// Locked is called once a run that writes has the lock. An error ends it.
	Locked func(context.Context) error
	// Leave is [upup.PlanOptions.Leave].
	Leave func(*upup.Step, upup.Key) bool

	// LastWritten is set before Leave is called. It returns the checksum of what a run last wrote to a task's record
	// set, and whether that is what the task wants.
	LastWritten func(record upup.Task) (checksum string, asWanted bool)
	// Health is set by a run that only plans, and has found nothing to repair.
	Health *health.Cluster
}
