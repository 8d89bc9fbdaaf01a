apiVersion: clusterctl.dev/v1
kind: Fleet
metadata: {name: shop}
spec:
  stages:
    - name: canary
      clusters: [{file: staging.yaml}]
    - name: production
      parallel: 2
      clusters:
        - {file: production.yaml, vars: {env: par, address: 198.51.100.20}}
        - {file: production.yaml, vars: {env: ams, address: 198.51.100.30}}
