# With nothing to be had, kerf waits without a storm of claims, and buys once there is.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - shortage: {}
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 5m
  - expect: {launches: 0, pendingPods: 1, peakClaims: 1}
  - recover
  - wait: 5m
  - expect: {launches: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
