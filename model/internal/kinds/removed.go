package kinds

import "k8s.io/apimachinery/pkg/runtime/schema"

// Removal says when Kubernetes stopped serving an API version.
type Removal struct {
	Minor     int
	Successor string
}

const podSecurityAdmission = "the pod-security.kubernetes.io labels on the Namespace instead"

// removals is keyed by API version and kind, or by API version alone where all its kinds went together. It ends with
// the k8s.io/api release that we build with: the removals that this announces for later ones can still be put off.
var removals = map[string]Removal{
	"extensions/v1beta1 DaemonSet":         {16, "apps/v1"},
	"extensions/v1beta1 Deployment":        {16, "apps/v1"},
	"extensions/v1beta1 ReplicaSet":        {16, "apps/v1"},
	"extensions/v1beta1 NetworkPolicy":     {16, "networking.k8s.io/v1"},
	"extensions/v1beta1 PodSecurityPolicy": {16, podSecurityAdmission},
	"extensions/v1beta1 Ingress":           {22, "networking.k8s.io/v1"},
	"apps/v1beta1":                         {16, "apps/v1"},
	"apps/v1beta2":                         {16, "apps/v1"},
	"batch/v2alpha1":                       {21, "batch/v1"},

	"admissionregistration.k8s.io/v1beta1 MutatingWebhookConfiguration":   {22, "admissionregistration.k8s.io/v1"},
	"admissionregistration.k8s.io/v1beta1 ValidatingWebhookConfiguration": {22, "admissionregistration.k8s.io/v1"},

	"apiextensions.k8s.io/v1beta1":                          {22, "apiextensions.k8s.io/v1"},
	"apiregistration.k8s.io/v1beta1":                        {22, "apiregistration.k8s.io/v1"},
	"certificates.k8s.io/v1beta1 CertificateSigningRequest": {22, "certificates.k8s.io/v1"},
	"coordination.k8s.io/v1beta1 Lease":                     {22, "coordination.k8s.io/v1"},
	"networking.k8s.io/v1beta1 Ingress":                     {22, "networking.k8s.io/v1"},
	"networking.k8s.io/v1beta1 IngressClass":                {22, "networking.k8s.io/v1"},
	"rbac.authorization.k8s.io/v1beta1":                     {22, "rbac.authorization.k8s.io/v1"},
	"rbac.authorization.k8s.io/v1alpha1":                    {23, "rbac.authorization.k8s.io/v1"},
	"scheduling.k8s.io/v1beta1 PriorityClass":               {22, "scheduling.k8s.io/v1"},
	"storage.k8s.io/v1beta1 CSIDriver":                      {22, "storage.k8s.io/v1"},
	"storage.k8s.io/v1beta1 CSINode":                        {22, "storage.k8s.io/v1"},
	"storage.k8s.io/v1beta1 StorageClass":                   {22, "storage.k8s.io/v1"},
	"storage.k8s.io/v1beta1 VolumeAttachment":               {22, "storage.k8s.io/v1"},

	"autoscaling/v2beta1":                {25, "autoscaling/v2"},
	"batch/v1beta1":                      {25, "batch/v1"},
	"discovery.k8s.io/v1beta1":           {25, "discovery.k8s.io/v1"},
	"events.k8s.io/v1beta1":              {25, "events.k8s.io/v1"},
	"node.k8s.io/v1beta1":                {25, "node.k8s.io/v1"},
	"policy/v1beta1 PodDisruptionBudget": {25, "policy/v1"},
	"policy/v1beta1 PodSecurityPolicy":   {25, podSecurityAdmission},

	"autoscaling/v2beta2":                       {26, "autoscaling/v2"},
	"storage.k8s.io/v1beta1 CSIStorageCapacity": {27, "storage.k8s.io/v1"},
	"flowcontrol.apiserver.k8s.io/v1beta1":      {26, "flowcontrol.apiserver.k8s.io/v1"},
	"flowcontrol.apiserver.k8s.io/v1beta2":      {29, "flowcontrol.apiserver.k8s.io/v1"},
	"flowcontrol.apiserver.k8s.io/v1beta3":      {32, "flowcontrol.apiserver.k8s.io/v1"},

	"admissionregistration.k8s.io/v1beta1 ValidatingAdmissionPolicy":        {34, "admissionregistration.k8s.io/v1"},
	"admissionregistration.k8s.io/v1beta1 ValidatingAdmissionPolicyBinding": {34, "admissionregistration.k8s.io/v1"},

	"admissionregistration.k8s.io/v1alpha1 ValidatingAdmissionPolicy":        {32, "admissionregistration.k8s.io/v1"},
	"admissionregistration.k8s.io/v1alpha1 ValidatingAdmissionPolicyBinding": {32, "admissionregistration.k8s.io/v1"},

	"storage.k8s.io/v1alpha1 CSIStorageCapacity":      {24, "storage.k8s.io/v1"},
	"storage.k8s.io/v1alpha1 VolumeAttachment":        {24, "storage.k8s.io/v1"},
	"storage.k8s.io/v1alpha1 VolumeAttributesClass":   {35, "storage.k8s.io/v1"},
	"storage.k8s.io/v1beta1 VolumeAttributesClass":    {37, "storage.k8s.io/v1"},
	"certificates.k8s.io/v1alpha1 ClusterTrustBundle": {37, "certificates.k8s.io/v1"},
	"networking.k8s.io/v1beta1 IPAddress":             {37, "networking.k8s.io/v1"},
	"networking.k8s.io/v1beta1 ServiceCIDR":           {37, "networking.k8s.io/v1"},
}

// Removed reports whether some release of Kubernetes no longer serves a kind in that version.
func Removed(kind schema.GroupVersionKind) (Removal, bool) {
	version := kind.GroupVersion().String()
	if removal, found := removals[version+" "+kind.Kind]; found {
		return removal, true
	}
	removal, found := removals[version]
	return removal, found
}
