# Without gates every pod still gets a node.
kind: Scenario
version: 1
settings: {disableSteering: true}
steps:
  - apply: shared/m5-large.yaml
  - apply: shared/tight.yaml
  - wait: 5m
  - expect: {runningPods: 6, closedNodes: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
