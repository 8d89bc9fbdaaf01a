apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  dns:
    zone: Example.COM.
    records:
      - {name: WWW.example.com., type: cname, ttl: 600, values: [LB.example.net]}
      - {name: example.com, type: MX, values: [20 b.example.net., 10 A.example.net, 10 a.example.net.]}
      - {name: example.com, type: TXT, values: ['"v=spf1 " "-all"', 'a "b" \ c']}
      - {name: example.com, type: CAA, values: [0 issue letsencrypt.org]}
      - {name: bücher.example.com, type: AAAA, values: ["2001:DB8:0:0::1"]}
      - {name: lab.example.com, type: NS, values: [ns.lab.example.com]}
      - {name: ns.lab.example.com, type: A, values: [192.0.2.53]}
      - {name: "*.apps.example.com", type: A, valuesFrom: {service: ingress/gateway}}
      - {name: "*.apps.example.com", type: AAAA, valuesFrom: {service: ingress/gateway}}
      - {name: own.example.com, type: A, valuesFrom: {service: kube-system/etcd-main}}
  kubernetes: {}
  etcdClusters:
    - name: main
      members:
        - {name: a, address: 10.0.0.11}
        - {name: b, address: 10.0.0.12}
    - name: events
      tls: true
      members: [{name: a, address: "fd00::11"}]
    - {name: other, namespace: tools, peerPort: 7001, members: [{name: a, address: 10.0.0.11}]}
