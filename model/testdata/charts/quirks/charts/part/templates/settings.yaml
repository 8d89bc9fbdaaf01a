apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}, namespace: other}
data: {size: "{{ .Values.size }}", region: {{ .Values.global.region }}, template: {{ .Template.Name }}}
