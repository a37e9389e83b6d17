# A claim that cannot be launched is given up, and the pod is served once AWS answers again.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - wait: 10s
  - failCalls: {action: CreateFleet, code: RequestLimitExceeded}
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 7m
  - expect: {launches: 0, pendingPods: 1}
  - recover
  - wait: 5m
  - expect: {launches: 1, claims: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
