# Services publish their names in a zone that only the cluster sees. The records are kept in an etcd with TLS.
# The Secret zone-etcd-tls, in the namespace zones, has the keys tls.crt, tls.key and ca.crt.
apiVersion: clusterctl.dev/v1
kind: Cluster
metadata:
  name: demo.example.com
spec:
  kubernetes:
    serviceCIDR: 10.96.0.0/16
  addons:
    clusterDNS: {}
    zoneDNS:
      namespace: zones
      zones: [company.example]
      etcd:
        storage: {size: 2Gi}
        tls: {secretName: zone-etcd-tls}
    externalDNS:
      namespace: zones
      provider: coredns
      extraArgs: [--publish-internal-services]
