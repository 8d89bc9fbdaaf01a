package addon

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// NonRoot is the user id of distroless images.
const NonRoot = 65532

var secretKind = schema.GroupKind{Kind: "Secret"}

// Template completes a pod with what every addon's has, and with the user's overrides.
// The first container is the main one, and names its pinned image.
func (s *Set) Template(pod corev1.PodSpec) corev1.PodTemplateSpec {
	pod.PriorityClassName = "system-cluster-critical"
	// Otherwise etcd and external-dns would take the variables for settings.
	pod.EnableServiceLinks = new(false)
	pod.SecurityContext = cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{})
	pod.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	pod.NodeSelector = merged(map[string]string{corev1.LabelOSStable: "linux"}, s.overrides.NodeSelector)
	for _, t := range s.overrides.Tolerations {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value,
			Effect: corev1.TaintEffect(t.Effect), TolerationSeconds: t.TolerationSeconds,
		})
	}
	for i := range pod.Containers {
		// None of the programs writes a termination message, so this is how a crash's reason reaches the pod's status.
		pod.Containers[i].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	}
	main := &pod.Containers[0]
	main.Image = s.Image(s.overrides.Image, main.Image)
	main.Args = WithFlags(main.Args, s.overrides.ExtraArgs)
	main.Resources.Requests = withAmounts(main.Resources.Requests, s.overrides.Resources.Requests)
	main.Resources.Limits = withAmounts(main.Resources.Limits, s.overrides.Resources.Limits)
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.labels()}, Spec: pod}
}

// Image returns the image that the user chose or else the pinned one, from the mirror if there is one.
func (s *Set) Image(chosen, pinned string) string {
	if mirror := s.cluster.Spec.Addons.ImageRegistry; mirror != "" {
		_, name, _ := strings.Cut(pinned, "/")
		pinned = mirror + "/" + name
	}
	return cmp.Or(chosen, pinned)
}

// Literal protects the user's text in an argument or a variable, where the kubelet would expand $(NAME).
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// WithFlags appends the user's arguments, and drops the built-in flags that they set anew: given a flag twice,
// one program takes the last, another joins them and a third exits.
func WithFlags(builtIn, extra []string) []string {
	repeatable := []string{"source", "server", "interface"}
	args := slices.DeleteFunc(slices.Clone(builtIn), func(arg string) bool {
		name := flagName(arg)
		return name != "" && !slices.Contains(repeatable, name) &&
			slices.ContainsFunc(extra, func(other string) bool { return flagName(other) == name })
	})
	for _, arg := range extra {
		args = append(args, Literal(arg))
	}
	return args
}

// flagName returns "events" for --events, --events=false and --no-events, and "" for what is no flag.
func flagName(arg string) string {
	if !strings.HasPrefix(arg, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return strings.TrimPrefix(name, "no-")
}

func withAmounts(defaults corev1.ResourceList, amounts map[string]resource.Quantity) corev1.ResourceList {
	list := merged(defaults, nil)
	for name, amount := range amounts {
		list[corev1.ResourceName(name)] = amount
	}
	return list
}

// Resources requests CPU and memory, and limits the memory unless that is empty.
func Resources(cpu, memory, memoryLimit string) corev1.ResourceRequirements {
	resources := corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu),
			corev1.ResourceMemory: resource.MustParse(memory)},
	}
	if memoryLimit != "" {
		resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)}
	}
	return resources
}

// Restricted is a container's security context at the restricted Pod Security level, with a read-only root.
func Restricted(user int64, capabilities ...corev1.Capability) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser: &user, RunAsGroup: &user, RunAsNonRoot: new(user != 0),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
	}
}

// Critical tolerates the taints of nodes that are kept for what a cluster cannot do without.
func Critical() []corev1.Toleration {
	return []corev1.Toleration{
		{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
		{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule},
	}
}

// Spread prefers other nodes and zones for the set's pods, but lets a single node run them all.
func (s *Set) Spread() []corev1.TopologySpreadConstraint {
	var constraints []corev1.TopologySpreadConstraint
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
		constraints = append(constraints, corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: Selector(s.app),
		})
	}
	return constraints
}

// TCP is a container's TCP port.
func TCP(name string, port int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: port, Protocol: corev1.ProtocolTCP}
}

// UDP is a container's UDP port.
func UDP(name string, port int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: port, Protocol: corev1.ProtocolUDP}
}

// HTTP probes a path.
func HTTP(path string, port int32) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}
}

// Liveness is slow to give up on a container: a restart rarely helps a program that waits for the API server.
func Liveness(handler corev1.ProbeHandler) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: handler, InitialDelaySeconds: 60, TimeoutSeconds: 5, FailureThreshold: 5}
}

// Readiness asks often, since a run waits for it.
func Readiness(handler corev1.ProbeHandler) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 5, TimeoutSeconds: 5}
}

// Credentials makes variables of a Secret's keys, if one is named. For Scaleway it must have both parts of an API key.
func Credentials(container *corev1.Container, secretName string, scaleway bool) {
	secret := corev1.LocalObjectReference{Name: secretName}
	if secretName != "" {
		container.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: secret}}}
	}
	if !scaleway {
		return
	}
	// Asked for by name, a missing key is the pod's stated reason for not starting.
	for _, key := range []string{"SCW_ACCESS_KEY", "SCW_SECRET_KEY"} {
		container.Env = append(container.Env, corev1.EnvVar{
			Name: key, ValueFrom: &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: secret, Key: key},
			},
		})
	}
}

// ConfigVolume holds a ConfigMap's keys as files.
func ConfigVolume(name, configMap string) corev1.Volume {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}}
}

// Scratch gives the main container a folder that it can write to.
func Scratch(pod *corev1.PodSpec, name, path string) {
	Mount(pod, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		path)
}

// Mount adds a volume to the pod and shows it to the main container.
func Mount(pod *corev1.PodSpec, volume corev1.Volume, path string) {
	pod.Volumes = append(pod.Volumes, volume)
	main := &pod.Containers[0]
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{
		Name: volume.Name, MountPath: path, ReadOnly: volume.EmptyDir == nil,
	})
}

// secretsOf names the Secrets that a pod's containers read, and those without which they do not start. It leaves out
// init containers and projected volumes, which only a patch adds: counting them would restart pods that are running.
func secretsOf(pod map[string]any) (used, required []string) {
	for _, ref := range kubeapi.ConfigRefs(pod) {
		place := ref.Field.Parts()
		if ref.Kind != secretKind || !ref.Read || place[0] == "initContainers" || slices.Contains(place, "projected") {
			continue
		}
		if used = append(used, ref.Name); !ref.Optional {
			required = append(required, ref.Name)
		}
	}
	return sortedSet(used), sortedSet(required)
}
