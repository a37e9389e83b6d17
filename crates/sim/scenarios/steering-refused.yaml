# Without the right to patch pods, kerf lifts its gates and carries on.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - denyPodPatches
  - apply: shared/tight.yaml
  - wait: 5m
  - expect: {runningPods: 6, closedNodes: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
