# A stand-in for an ingress controller. full.yaml publishes this Service's address.
apiVersion: v1
kind: Namespace
metadata:
  name: ingress
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  externalIPs: [198.51.100.80] # on a cloud, write `type: LoadBalancer` instead
  selector: {app: gateway}
  ports:
    - {name: https, port: 443, targetPort: 8443}
