# A claim that never learnt of its instance is deleted while kerf is down. The instance must not leak.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - stop: {at: launch}
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 10s
  - scale: {deployment: web, replicas: 0}
  - delete: {kind: NodeClaim}
  - start
  - wait: 10m
  - expect: {launches: 1, instances: 0, claims: 0, nodes: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
