# Only DNS: no kubeconfig is needed. The API names hold placeholders until something writes real addresses.
apiVersion: clusterctl.dev/v1
kind: Cluster
metadata:
  name: demo.example.com
spec:
  dns:
    zone: example.com
  api: {}
