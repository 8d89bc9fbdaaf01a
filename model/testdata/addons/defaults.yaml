apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  kubernetes: {version: "1.34", serviceCIDR: 10.96.0.0/16}
  addons:
    clusterDNS: {}
    zoneDNS: {zones: [company.example, federation.example]}
    externalDNS: {provider: coredns, domains: [company.example]}
    dashboard: {}
    metricsServer: {}
