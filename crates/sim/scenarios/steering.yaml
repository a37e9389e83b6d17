# Gates hold the scheduler to a tight plan.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - apply: shared/tight.yaml
  - wait: 3m
  - expect: {launches: 3, runningPods: 6, closedNodes: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
