# Leaves the inventory as a run that stores no revision does.
kubectl -n kube-system get configmap clusterctl-inventory -o json |
	jq '.data["inventory.json"] |= (fromjson | del(.revision) | tojson)' | kubectl replace -f -
