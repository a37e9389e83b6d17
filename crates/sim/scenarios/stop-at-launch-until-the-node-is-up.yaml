# An instance whose launch kerf never heard of registers while kerf is down, and is then taken up.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - stop: {at: launch}
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 10m
  - expect: {nodes: 1, pendingPods: 1}
  - start
  - wait: 3m
  - expect: {launches: 1, claims: 1, nodes: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
