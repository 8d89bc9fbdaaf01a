apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data: {schema: "7"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "registry.example.com/shop:1.0", args: [migrate]}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: clean-up
  annotations: {helm.sh/hook: pre-delete}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "registry.example.com/shop:1.0", args: [clean-up]}]
