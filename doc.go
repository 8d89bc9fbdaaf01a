// Package clusterctl is one run on one cluster, as the command of that name makes it.
//
// [Load] a spec, then call a verb: [Plan], [Update], [PlanDelete], [Delete], [Apply] or [Status]. Calls share nothing
// but the spec, so many may go on at once. Nothing is printed: [Events] tell what happens, and a [Result] how it ended.
//
// What has a type from this module's internal packages in its signature is there for the command, and is not promised.
package clusterctl
