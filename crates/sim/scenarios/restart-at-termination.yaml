# kerf dies as it sends the first termination for a deleted node. The next process finishes the job.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 3, requests: {cpu: 500m}}
  - wait: 3m
  - restart: {at: termination, downFor: 20s}
  - delete: {kind: Node}
  - wait: 5m
  - expect: {launches: 2, terminations: 1, nodes: 1, claims: 1, closedNodes: 0, runningPods: 3}
  - wait: 30m
  - expect: {quietFor: 30m}
