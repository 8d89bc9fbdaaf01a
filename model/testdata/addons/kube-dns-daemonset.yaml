apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  kubernetes: {serviceCIDR: 10.96.0.0/16}
  addons:
    imageRegistry: mirror.example.com/k8s
    clusterDNS:
      provider: KubeDNS
      nodeSelector: {nodetype: master}
      tolerations: [{key: maintenance, value: enabled, effect: NoExecute}]
      kubeDNS:
        daemonSet: {interface: eth1}
        runAsUser: 155
        dnsmasqImage: registry.example.com/dnsmasq:2
        hostMounts: [{path: /etc/localtime}, {path: /etc/ssl/ca.pem, mountPath: /ca.pem}]
