# What every cluster has. The files that extend it give env and address.
vars: {release: "1.0", replicas: 1}
spec:
  dns:
    zone: example.com
    records:
      - {name: "shop.${vars.env}.example.com", type: A, values: ["${vars.address}"]}
  kubernetes: {version: "1.30"}
  manifests:
    - {name: shop, path: apps/shop.yaml, substitute: true}
