apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  kubernetes: {}
  addons:
    clusterDNS:
      clusterIP: 10.254.0.10
      replicas: 3
      upstreams: [192.0.2.53, "[2001:db8::53]:5353"]
      stubDomains: {corp.example: [192.0.2.54]}
      cache: {ttl: 10, size: 5000}
      image: registry.example.com/coredns:v1
      labels: {team: platform}
      resources: {requests: {cpu: 0.5}, limits: {memory: 1024Mi}}
      patches:
        - kind: Deployment
          patch: {spec: {template: {spec: {containers: [{name: coredns, env: [{name: GOMAXPROCS, value: "2"}]}]}}}}
        - kind: PodDisruptionBudget
          name: kube-dns
          jsonPatch: [{op: replace, path: /spec/maxUnavailable, value: 33%}]
    externalDNS:
      provider: scaleway
      domains: [example.com]
      credentialsSecret: scaleway
      policy: upsert-only
      env: {SCW_DEFAULT_REGION: fr-par}
      extraArgs: [--interval=5m, --no-events, --source=node]
    dashboard: {publicAddress: 198.51.100.7}
