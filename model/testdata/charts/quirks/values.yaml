global: {region: par}
left: {enabled: true, size: 1000000}
right: {size: null}
unused: {enabled: no}
greeting: "hello {{ .Release.Name }}"
