# A rolling update surges onto a new node, and the node that it empties goes.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 3m
  - rollout: {deployment: web}
  - wait: 10m
  - expect: {nodes: 2, runningPods: 2, pendingPods: 0, evictions: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
