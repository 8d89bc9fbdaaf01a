package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	shownEvents, shownLogLines = 5, 20
	longestLine                = 500
	// explainTimeout keeps a node that does not answer from holding up the report.
	explainTimeout = 10 * time.Second
)

// Explain returns lines that say more about why an object is not ready: the warning Events of the object and of its
// worst pod, and that pod's log if [Tracker.Logs] is set. No line holds a known sensitive value.
func (t *Tracker) Explain(ctx context.Context, o Object) []string {
	lines, _ := t.explanations.Get(o.Address(o.Namespace, o.Name), func() ([]string, error) {
		live, err := t.reader.Find(ctx, o.Resource, o.Namespace, o.Name)
		if live == nil {
			return nil, err
		}
		return t.details(ctx, live), nil
	})
	return lines
}

// explain gathers the lines now, for a later call of [Tracker.Explain].
func (t *Tracker) explain(ctx context.Context, object *unstructured.Unstructured) {
	_, _ = t.explanations.Get(kubeapi.AddressOf(object), func() ([]string, error) {
		return t.details(ctx, object), nil
	})
}

func (t *Tracker) details(ctx context.Context, object *unstructured.Unstructured) []string {
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	pod, subjects := object, []upup.Key{kubeapi.AddressOf(object)}
	if kubeapi.KindOf(object) != kubeapi.Pods().GroupKind() {
		pod = t.worstPod(ctx, object)
	}
	if pod != nil {
		subjects = append(subjects, kubeapi.AddressOf(pod))
		for _, name := range nested.All(pod.Object, "/spec/volumes/*/persistentVolumeClaim/claimName") {
			subjects = append(subjects, kubeapi.Claims().Address(pod.GetNamespace(), fmt.Sprint(name)))
		}
		t.learnSecretsOf(ctx, pod)
	}
	lines := t.warningEvents(ctx, object, pod, subjects)
	if pod != nil {
		lines = append(lines, t.logOf(ctx, pod)...)
	}
	for i, line := range lines {
		lines[i] = printable.Clip(t.known.Text(line), longestLine)
	}
	return lines
}

// learnSecretsOf has the Secrets that a pod reads masked too, whoever made them, as far as we may read them.
func (t *Tracker) learnSecretsOf(ctx context.Context, pod *unstructured.Unstructured) {
	read := map[string]bool{}
	for _, ref := range kubeapi.ConfigRefs(nested.Map(pod.Object, "spec")) {
		if ref.Kind == kubeapi.SecretKind() && ref.Read && !read[ref.Name] {
			read[ref.Name] = true
			if secret, _ := t.reader.Find(ctx, kubeapi.Secrets(), pod.GetNamespace(), ref.Name); secret != nil {
				t.known.Add(secret)
			}
		}
	}
}

// warningEvents returns the latest ones about the subjects, oldest first. pod may be nil.
func (t *Tracker) warningEvents(
	ctx context.Context, object, pod *unstructured.Unstructured, subjects []upup.Key,
) (lines []string) {
	type event struct{ time, text string }
	var events []event
	query := kubeapi.Query{
		Resource: kubeapi.Events(), Namespace: cmp.Or(object.GetNamespace(), "default"), Fields: "type=Warning",
	}
	_, err := t.reader.List(ctx, query, func(item *unstructured.Unstructured) {
		about := nested.Map(item.Object, "involvedObject")
		subject := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": about["apiVersion"], "kind": about["kind"], "metadata": about,
		}}
		address := kubeapi.AddressOf(subject)
		// An earlier object of the same name, such as a StatefulSet's last pod, has left its Events behind.
		earlier := func(o *unstructured.Unstructured) bool {
			return o != nil && kubeapi.AddressOf(o) == address && subject.GetUID() != "" &&
				subject.GetUID() != o.GetUID()
		}
		if slices.Contains(subjects, address) && !earlier(object) && !earlier(pod) {
			text := func(key string) string { return nested.String(item.Object, key) }
			events = append(events, event{
				cmp.Or(text("lastTimestamp"), text("eventTime")), fmt.Sprintf("Event of %s %s: %s", subject.GetKind(),
					subject.GetName(), sentence(text("reason"), strings.TrimSpace(text("message")))),
			})
		}
	})
	if err != nil {
		return []string{"its Events cannot be read: " + kubeapi.Explain(err).Error()}
	}
	slices.SortFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(b.time, a.time), cmp.Compare(a.text, b.text))
	})
	for _, e := range events {
		if len(lines) < shownEvents && !slices.Contains(lines, e.text) {
			lines = append(lines, e.text)
		}
	}
	slices.Reverse(lines)
	return lines
}

// logOf returns the end of the log of the container that holds a pod up, if that has ever run.
func (t *Tracker) logOf(ctx context.Context, pod *unstructured.Unstructured) []string {
	container := troubleOf(pod).container
	name, state := nested.String(container, "name"), nested.Map(container, "state")
	// A container that has just been started again has not come as far as its failure.
	previous := state["terminated"] == nil && nested.Map(container, "lastState", "terminated") != nil
	switch {
	case container == nil || state["waiting"] != nil && !previous:
		return nil
	case !t.Logs:
		return []string{"to see the end of its log here, add --logs"}
	}
	log, err := t.reader.Log(ctx, pod.GetNamespace(), pod.GetName(), name, shownLogLines, previous)
	if err != nil {
		return []string{fmt.Sprintf("the log of container %s cannot be read: %v", name, kubeapi.Explain(err))}
	}
	if strings.TrimSpace(log) == "" {
		return []string{fmt.Sprintf("the log of container %s is empty", name)}
	}
	lines := []string{fmt.Sprintf("the log of container %s ends with:", name)}
	for line := range strings.Lines(log) {
		lines = append(lines, "  "+strings.TrimRight(line, "\r\n"))
	}
	return lines
}
