# kerf sees its own writes late, and must not buy twice for that.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - wait: 10s
  - slowWatches: 8s
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - wait: 5m
  - expect: {launches: 3, peakClaims: 3, runningPods: 3, closedNodes: 0}
  - scale: {deployment: web, replicas: 0}
  - wait: 5m
  - expect: {claims: 0, instances: 0, nodes: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
