# only a comment
---
{{- if true -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: joined}
{{- end }}
data:
  twice: first
  twice: last
  greeting: {{ tpl .Values.greeting . }}
  imported: {{ .Values.imported.colour }}
  file: {{ .Files.Get "files/note.txt" | quote }}
  lib: {{ include "lib.name" . }}
  env: "{{ getHostByName "localhost" }}"
  install: "{{ .Release.IsInstall }} {{ .Release.Revision }} {{ .Release.Service }} {{ .Capabilities.KubeVersion.Minor }}"
  sum: {{ include (print $.Template.BasePath "/list.yaml") . | sha256sum }}
---
   apiVersion: v1
kind: ConfigMap
metadata: {name: indented}
data:
  block: |
    no line break follows
{{- "" -}}
