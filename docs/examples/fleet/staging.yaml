apiVersion: clusterctl.dev/v1
kind: Cluster
extends: [base.yaml]
vars: {env: staging, address: 198.51.100.10}
metadata: {name: staging.example.com}
spec:
  kubernetes: {context: staging}
