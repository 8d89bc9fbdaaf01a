apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  kubernetes: {serviceCIDR: 10.96.0.0/16}
  addons:
    clusterDNS:
      provider: KubeDNS
      upstreams: [192.0.2.53, "192.0.2.54:5353"]
      stubDomains: {Corp.Example.: [192.0.2.55]}
      cache: {size: 10000, ttl: 60}
      kubeDNS:
        dnsmasqFlags: {dns-forward-max: 1000, no-resolv: , log-facility: /dev/stderr}
      autoscaler: {pollPeriodSeconds: 60, nodesPerReplica: 2.5, max: 9}
