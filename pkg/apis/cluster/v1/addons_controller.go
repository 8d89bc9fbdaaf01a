package v1

// Controller runs clusterctl controller in the cluster, which holds it to what was last applied. It has no default image.
type Controller struct {
	Switch
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects. Its pods go on repairing.
	Suspend bool `json:"suspend"`
	// Replicas is the number of pods. One of them leads.
	Replicas int32 `json:"replicas" min:"1" default:"2"`
	// CredentialsSecret names a Secret in the addon's namespace whose keys become environment variables.
	// Where dns is on it is required, with SCW_ACCESS_KEY and SCW_SECRET_KEY.
	CredentialsSecret string `json:"credentialsSecret"`
	// ForceConflicts also has it put back the fields that someone else has set.
	ForceConflicts bool `json:"forceConflicts"`
	Overrides
}

func (k *Controller) validate(c *Cluster, at field) {
	k.checkOverrides(at)
	k.refuseFlags(at, func(flag string) string {
		return map[string]string{
			"force-conflicts": "has a field of its own: set forceConflicts instead",
			"metrics-address": "would move the port that the probes ask: remove it, or change both in a patch",
		}[flag]
	})
	if image := at.child("image"); k.Image == "" && !image.isRefused() {
		image.errorf("is required: build one with `make image`, push it to a registry of yours, and name it here")
	}
	if limit := at.root().child("spec").child("history").child("limit"); c.Spec.History.Limit == 0 && limit.isSet() && !limit.isRefused() {
		limit.errorf("is 0, and the addon controller holds the cluster to its last revision: keep at least 1, or turn the addon off")
	}
	switch secret := at.child("credentialsSecret"); {
	case k.CredentialsSecret != "":
		checkObjectName(secret, k.CredentialsSecret)
	case c.Spec.DNS != nil && !secret.isRefused():
		secret.errorf("is required where dns is on: name a Secret in %s with the keys SCW_ACCESS_KEY and SCW_SECRET_KEY", k.Namespace)
	}
}
