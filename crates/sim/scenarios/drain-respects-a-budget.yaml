# A drain evicts one pod at a time, each only once the one before runs again.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 3, requests: {cpu: 500m}}
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
  - wait: 3m
  - delete: {kind: Node}
  - wait: 30s
  - expect: {evictions: 1, runningPods: 2, terminations: 0}
  - wait: 5m
  - expect: {evictions: 3, runningPods: 3, nodes: 1, launches: 2, terminations: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
