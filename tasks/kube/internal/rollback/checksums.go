package rollback

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// A chart restarts its pods by a checksum in their template. If the checksum went back and its Secret did not, the pods
// would restart on the bad Secret, and the update that mends the Secret would find nothing to restart them for.
// Nothing says what a checksum stands for, so its name has to tell.
var (
	checksumName = regexp.MustCompile(`(?i)checksum|hash|digest|sha\d|` + regexp.QuoteMeta(redact.SecretsAnnotation))
	secretName   = regexp.MustCompile(`(?i)secret|credential|password|token|cert|tls`)
	configName   = regexp.MustCompile(`(?i)conf|\bcm\b`)
	hexDigest    = regexp.MustCompile(`^(sha\d+[:-])?[0-9a-f]{32,}$`)
)

// namesChecksum reports whether a path, as a plan spells it, is that of a checksum in a pod template.
func namesChecksum(path string) bool {
	_, key, inTemplate := strings.Cut(path, "template.metadata.")
	return inTemplate && checksumName.MatchString(key)
}

// followSecrets fits the workloads to the Secrets that the plan leaves as they are.
func (n *Notes) followSecrets(ctx context.Context, tasks []*plan.Task) error {
	c, byAddress, used := n.cluster, map[upup.Key]*plan.Task{}, map[upup.Key]bool{}
	var workloads []*plan.Task
	for _, task := range tasks {
		if byAddress[addressOf(task)] = task; c.Manages(task) && kubeapi.PodOf(task.Object) != nil {
			workloads = append(workloads, task)
			for address := range configsOf(task, task.Object) {
				used[address] = true
			}
		}
	}
	shared := n.findSharedValues(tasks)
	for _, v := range shared {
		used[v.source.Address] = true
	}
	n.findKept(ctx, slices.DeleteFunc(slices.Clone(tasks), func(task *plan.Task) bool {
		return !isSecret(task) || c.Manages(task) || !c.Scope.Covers(task.Addon) && !used[addressOf(task)]
	}))
	if len(n.kept) == 0 {
		return nil
	}
	if err := n.keepCopies(ctx, tasks, byAddress); err != nil {
		return err
	}
	if err := n.keepSharedValues(ctx, shared); err != nil {
		return err
	}
	read := slices.Clone(workloads)
	for address := range used {
		if task := byAddress[address]; task != nil && !isSecret(task) && c.Manages(task) {
			read = append(read, task)
		}
	}
	lives, err := c.LiveOf(ctx, read, ", to compare it with the revision", func(int) bool { return true })
	if err != nil {
		return err
	}
	changing := map[upup.Key]bool{} // These are the ConfigMaps that go back.
	for i := len(workloads); i < len(read); i++ {
		changing[addressOf(read[i])] = !hasData(lives[i], read[i].Object)
	}
	for i, workload := range workloads {
		if n.checkSecrets(workload, lives[i]); lives[i] != nil {
			n.keepChecksums(workload, lives[i], changing)
		}
	}
	return nil
}

// findKept notes those of the Secrets that are not as the revision has them, or may not be.
func (n *Notes) findKept(ctx context.Context, secrets []*plan.Task) {
	lives, errs := make([]*unstructured.Unstructured, len(secrets)), make([]error, len(secrets))
	n.cluster.Each(len(secrets), func(i int) { lives[i], errs[i] = n.cluster.Find(ctx, addressOf(secrets[i])) })
	for i, task := range secrets {
		address, differs := addressOf(task), len(n.changesOf(task)) > 0 || n.missing[task.Addon].Unknown
		if errs[i] == nil && len(task.Redacted) == 0 { // Who ignores Secrets may have no right to read them.
			differs = !hasData(lives[i], task.Object)
		}
		if gone := errs[i] == nil && lives[i] == nil; differs || gone {
			n.kept[address] = keptSecret{task, lives[i], gone}
		}
	}
}

// hasData reports whether a live ConfigMap or Secret, which may be nil, has the data that is wanted.
func hasData(live, want *unstructured.Unstructured) bool {
	return live != nil && !slices.ContainsFunc([]string{"data", "binaryData"}, func(section string) bool {
		return !maps.EqualFunc(nested.Map(live.Object, section), nested.Map(want.Object, section), reflect.DeepEqual)
	})
}

// configsOf returns the ConfigMaps and Secrets that a state of a workload names, and whether its pods need each.
func configsOf(workload *plan.Task, state *unstructured.Unstructured) map[upup.Key]bool {
	configs := map[upup.Key]bool{}
	if state != nil {
		namespace := cmp.Or(workload.Object.GetNamespace(), workload.DefaultNamespace)
		for _, ref := range kubeapi.ConfigRefs(nested.Map(kubeapi.PodOf(state), "spec")) {
			address := kubeapi.Address(ref.Kind, namespace, ref.Name)
			configs[address] = configs[address] || ref.Read && !ref.Optional
		}
	}
	return configs
}

// checkSecrets objects to a workload whose pods would come to need a Secret that is gone, and that does not come back.
func (n *Notes) checkSecrets(workload *plan.Task, live *unstructured.Unstructured) {
	now := configsOf(workload, live)
	for address, needed := range configsOf(workload, workload.Object) {
		if !needed || now[address] || !n.kept[address].gone {
			continue
		}
		remedy := applySpec
		if secret := n.kept[address]; !n.cluster.Scope.Covers(secret.Addon) {
			remedy = fmt.Sprintf("Roll back the addon %s in the same run", secret.Addon)
		} else if len(secret.Redacted) == 0 {
			remedy = "Do not ignore that Secret"
		}
		n.object(workload.Addon, fmt.Sprintf("%s: its pods need %s, which is gone, and which this run does not bring "+
			"back. %s", addressOf(workload), address, remedy))
	}
}

// keepChecksums gives a workload the live checksums of the Secrets that stay.
func (n *Notes) keepChecksums(workload *plan.Task, live *unstructured.Unstructured, changing map[upup.Key]bool) {
	var secrets []string
	var readsKept, readsChanging bool
	for address := range configsOf(workload, workload.Object) {
		if readsChanging = readsChanging || changing[address]; n.kept[address].Task != nil {
			readsKept, secrets = true, append(secrets, string(address))
		}
	}
	for address, secret := range n.kept { // A program can also read a Secret through the API.
		if !readsKept && secret.Addon == workload.Addon {
			secrets = append(secrets, string(address))
		}
	}
	checksums := differingChecksums(workload.Object, live)
	several := len(checksums) > 1
	checksums = slices.DeleteFunc(checksums, func(c checksum) bool {
		return !secretName.MatchString(c.key) &&
			(!readsKept || readsChanging && several && configName.MatchString(c.key))
	})
	if len(secrets) == 0 || len(checksums) == 0 {
		return
	}
	var keys []string
	for _, c := range checksums {
		c.set(c.live)
		keys = append(keys, c.key)
	}
	warning := "it keeps its live checksum %s, since %s is not rolled back"
	// This checksum may stand for the ConfigMap too. Then neither value is right, but the pods must restart.
	if c := checksums[0]; readsChanging && !secretName.MatchString(c.key) &&
		ssa.Matches(kubeapi.PodOf(workload.Object), kubeapi.PodOf(live)) {
		c.set(marks.Sum([]byte(c.live)))
		warning = "it gets a new checksum %s, since a ConfigMap that it reads is rolled back and %s is not"
	}
	slices.Sort(secrets)
	workload.Warnings = append(workload.Warnings, fmt.Sprintf(warning, plan.Abridge(keys), plan.Abridge(secrets)))
	n.adjust(workload)
}

// checksum is an annotation or a label of a pod template, with its live value.
type checksum struct {
	key, live string
	set       func(string)
}

func differingChecksums(want, live *unstructured.Unstructured) (found []checksum) {
	for _, section := range []string{"annotations", "labels"} {
		wanted := nested.Map(kubeapi.PodOf(want), "metadata", section)
		for _, key := range slices.Sorted(maps.Keys(wanted)) {
			now := nested.String(kubeapi.PodOf(live), "metadata", section, key)
			// A commit's hash looks like a checksum, but goes back with the image.
			if now != "" && now != wanted[key] &&
				(checksumName.MatchString(key) || len(now) != 40 && hexDigest.MatchString(now)) {
				found = append(found, checksum{key, now, func(value string) { wanted[key] = value }})
			}
		}
	}
	return found
}
