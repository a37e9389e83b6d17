# An instance that never joins is terminated after 15 minutes, and replaced.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - neverJoin: 1
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 14m
  - expect: {launches: 1, nodes: 0}
  - wait: 5m
  - expect: {launches: 2, instances: 1, claims: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
