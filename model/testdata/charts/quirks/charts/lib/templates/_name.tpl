{{ define "lib.name" }}{{ .Chart.Name }}-{{ .Chart.Version }}{{ end }}
