# kube-dns on chosen nodes, in their own network, with images from a mirror.
apiVersion: clusterctl.dev/v1
kind: Cluster
metadata:
  name: demo.example.com
spec:
  kubernetes:
    serviceCIDR: 10.96.0.0/16
  addons:
    imageRegistry: mirror.example.com/k8s
    clusterDNS:
      provider: KubeDNS
      upstreams: [192.0.2.53]
      cache: {size: 10000}
      nodeSelector: {example.com/dns: "true"}
      kubeDNS:
        daemonSet: {interface: eth1}
        dnsmasqFlags: {dns-forward-max: 1000}
        hostMounts:
          - {path: /etc/localtime}
