apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: quirks.example.com, annotations: {note: "{{ no template }}"}}
spec: {group: example.com, scope: Cluster, names: {kind: Quirk, plural: quirks}, versions: [{name: v1, served: true, storage: true}]}
