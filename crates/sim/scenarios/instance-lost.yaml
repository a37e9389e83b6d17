# An instance is terminated behind kerf's back. Its Node and claim go, and its pod gets another.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - terminate: {kind: Node}
  - wait: 8m
  - expect: {launches: 2, nodes: 1, claims: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
