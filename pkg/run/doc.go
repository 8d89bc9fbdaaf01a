// Package run is one run on one cluster: it builds a task graph, takes the lock, plans, weighs the guards and executes.
// Every command that writes takes this path, and so do fleets and the controller. It never prints.
package run
