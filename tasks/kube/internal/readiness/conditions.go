package readiness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// condition is an entry of status.conditions. The zero value is one that is absent.
type condition struct {
	kind, status, reason, message string
	generation                    int64 // 0 if it names none
}

func (c condition) isTrue() bool  { return strings.EqualFold(c.status, "True") }
func (c condition) isFalse() bool { return strings.EqualFold(c.status, "False") }

func (c condition) asError() error {
	return errors.New(sentence(c.kind+" is "+c.status, c.reason, c.message))
}

func conditionsIn(status map[string]any) []condition {
	var all []condition
	for _, entry := range nested.Maps(status, "conditions") {
		c := condition{kind: nested.String(entry, "type"), status: "Unknown", reason: nested.String(entry, "reason"),
			message: nested.String(entry, "message")}
		if entry["status"] != nil {
			c.status = fmt.Sprint(entry["status"]) // Some controllers write a boolean.
		}
		c.generation, _ = entry["observedGeneration"].(int64)
		all = append(all, c)
	}
	return all
}

func conditionOf(object *unstructured.Unstructured, kind string) condition {
	for _, c := range conditionsIn(nested.Map(object.Object, "status")) {
		if c.kind == kind {
			return c
		}
	}
	return condition{}
}

func holds(object *unstructured.Unstructured, kind string) bool {
	return conditionOf(object, kind).isTrue()
}

func mustNotHold(object *unstructured.Unstructured, kind string) error {
	if c := conditionOf(object, kind); c.isTrue() {
		return c.asError()
	}
	return nil
}

func unobserved(object *unstructured.Unstructured, observed int64) error {
	return fmt.Errorf("%s generation is %d, but its controller has only seen generation %d", object.GetKind(),
		object.GetGeneration(), observed)
}

// customResource goes by the conventions that most controllers keep. One without a status is ready: nothing says that
// it will ever get one.
func customResource(object *unstructured.Unstructured) error {
	if isSuspended(object) {
		return nil
	}
	// Some controllers write the number as a string.
	observed, err := strconv.ParseInt(fmt.Sprint(nested.Value(object.Object, "status", "observedGeneration")), 10, 64)
	if err == nil && observed < object.GetGeneration() {
		return unobserved(object, observed)
	}
	return usualConditions(object)
}

// isSuspended reports that the object's controller was told to leave it alone, so that its status stays as it is.
func isSuspended(object *unstructured.Unstructured) bool {
	spec := nested.Map(object.Object, "spec")
	return spec["suspend"] == true || spec["suspended"] == true || spec["paused"] == true || spec["pause"] == true ||
		marks.Annotation(object, "crossplane.io/paused") == "true" ||
		nested.Value(object.Object, "metadata", "annotations", "cluster.x-k8s.io/paused") != nil
}

func usualConditions(object *unstructured.Unstructured) error {
	status := nested.Map(object.Object, "status")
	err := judge(object, conditionsIn(status))
	// The Gateway API's routes and policies have conditions for each gateway.
	for _, gateway := range slices.Concat(nested.Maps(status, "parents"), nested.Maps(status, "ancestors")) {
		err = cmp.Or(err, judge(object, conditionsIn(gateway)))
	}
	return err
}

func judge(object *unstructured.Unstructured, conditions []condition) error {
	var trouble error
	var observed int64
	for _, c := range conditions {
		switch c.kind {
		case "Ready", "Available", "Healthy", "Synced", "Reconciled", "Established", "Accepted",
			"Programmed", "ResolvedRefs":
			// Controllers renew only the conditions that they have looked at again, so the newest speaks for all.
			if observed = max(observed, c.generation); !c.isTrue() {
				trouble = cmp.Or(trouble, c.asError())
			}
		case "Stalled", "Reconciling", "Degraded", "Failed":
			if !c.isTrue() {
				continue
			}
			if c.kind == "Stalled" && (c.generation == 0 || c.generation >= object.GetGeneration()) {
				return failure{c.asError()}
			}
			trouble = cmp.Or(trouble, c.asError())
		}
	}
	if trouble == nil && observed > 0 && observed < object.GetGeneration() {
		return unobserved(object, observed)
	}
	return trouble
}
