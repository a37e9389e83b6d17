# Deleting a NodePool takes its nodes with it.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 3m
  - delete: {kind: NodePool}
  - wait: 3m
  - expect: {nodes: 0, claims: 0, instances: 0, pendingPods: 2}
  - wait: 30m
  - expect: {quietFor: 30m}
