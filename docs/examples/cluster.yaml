# A small cluster: its API names, two records of its own, CoreDNS, and a Helm chart.
apiVersion: clusterctl.dev/v1
kind: Cluster
metadata:
  name: demo.example.com
spec:
  dns:
    zone: example.com
    records:
      - {name: www.example.com, type: CNAME, ttl: 300, values: [lb.example.net]}
      - {name: example.com, type: MX, values: ["10 mx.example.net"]}
  api:
    addresses: [198.51.100.10] # the internal names get a placeholder until they have addresses too
  kubernetes:
    serviceCIDR: 10.96.0.0/16
  addons:
    clusterDNS: {}
  manifests:
    - {name: hello, chart: {path: charts/hello}, values: {replicas: 2}}
