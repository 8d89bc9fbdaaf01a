# clusterctl and external-dns share a zone: each marks its own records, and leaves the other's alone.
# The Secret scaleway-dns, in kube-system, has the keys SCW_ACCESS_KEY and SCW_SECRET_KEY.
apiVersion: clusterctl.dev/v1
kind: Cluster
metadata:
  name: demo.example.com
spec:
  dns:
    zone: example.com
  api:
    addresses: [198.51.100.10]
  kubernetes: {}
  addons:
    externalDNS:
      provider: scaleway
      domains: [example.com]
      credentialsSecret: scaleway-dns
      sources: [ingress]
      patches:
        - kind: Deployment
          patch:
            spec:
              template:
                metadata:
                  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7979"}
