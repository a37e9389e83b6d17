# An earlier process has dated the claim of a stopped instance, and died before deleting it. No message will come again.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - deleteQueue
  - annotate: {kind: NodeClaim, annotations: {kerf.dev/reclaim-at: "2026-01-05T12:03:00Z"}}
  - interrupt: {kind: Node, by: stop}
  - wait: 4m30s
  - expect: {launches: 2, nodes: 1, claims: 1, runningPods: 1, event: {reason: InstanceStopping}}
