# An instance is stopped, and its message goes with the queue. The list of instances makes up for that.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - deleteQueue
  - interrupt: {kind: Node, by: stop}
  - wait: 4m30s
  - expect: {launches: 2, nodes: 1, claims: 1, runningPods: 1, event: {reason: InstanceStopping}}
