# A pool is used right up to its limit, and further once the limit is raised.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - patch:
      kind: NodePool
      merge:
        spec: {limits: {cpu: 6}}
  - deploy: {name: web, replicas: 5, requests: {cpu: 1500m}}
  - wait: 3m
  - expect: {nodes: 3, peakClaims: 3, pendingPods: 2, event: {contains: limit}}
  - patch:
      kind: NodePool
      merge:
        spec: {limits: {cpu: 10}}
  - wait: 3m
  - expect: {nodes: 5, pendingPods: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
