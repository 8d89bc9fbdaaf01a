apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  kubernetes: {clusterDomain: k8s.example}
  addons:
    zoneDNS:
      zones: [company.example]
      namespace: zones
      etcd:
        tls: {secretName: etcd-server, clientSecretName: etcd-client}
        storage: {size: 2Gi, className: fast}
    externalDNS: {provider: coredns, namespace: publishers, watchNamespace: web, sources: [ingress, gateway-httproute]}
