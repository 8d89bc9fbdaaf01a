{{- $password := randAlpha 16 | lower }}
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {PASSWORD: {{ $password }} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata:
      labels: {app: shop}
      annotations: {checksum/password: {{ sha256sum $password | quote }} }
    spec: {containers: [{name: main, image: "e2e.invalid/probe:v1", envFrom: [{secretRef: {name: shop}}]}]}
---
# The probe succeeds if it can resolve its argument, and the only name that it knows is the password as it was rendered.
apiVersion: batch/v1
kind: Job
metadata: {name: check, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      hostAliases: [{ip: 192.0.2.1, hostnames: [{{ $password }}]}]
      containers:
        - name: main
          image: e2e.invalid/probe:v1
          args: [{{ .Values.name | quote }}]
          envFrom: [{secretRef: {name: shop}}]
          terminationMessagePolicy: FallbackToLogsOnError
