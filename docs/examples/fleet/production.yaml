# One region of production. The fleet gives env and address.
apiVersion: clusterctl.dev/v1
kind: Cluster
extends: [base.yaml]
vars: {replicas: 3}
metadata: {name: "${vars.env}.example.com"}
spec:
  kubernetes: {context: "${vars.env}"}
