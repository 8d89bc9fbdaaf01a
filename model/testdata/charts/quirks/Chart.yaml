apiVersion: v2
name: quirks
description: What Helm tolerates, and what it leaves out.
version: 1.0.0
kubeVersion: ">=1.30.0"
dependencies:
  - {name: part, version: 1.0.0, alias: left, condition: left.enabled, import-values: [{child: shared, parent: imported}]}
  - {name: part, version: 1.0.0, alias: right, tags: [extra]}
  - {name: part, version: 1.0.0, alias: unused, condition: unused.enabled}
  - {name: lib, version: 1.0.0}
