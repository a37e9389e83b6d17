# One planned node never joins. The others open without it, and its pods are served in the end.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - neverJoin: 1
  - apply: shared/tight.yaml
  - wait: 3m
  - expect: {nodes: 2, runningPods: {min: 2}, closedNodes: 0}
  - wait: 20m
  - expect: {runningPods: 6, closedNodes: 0, instances: 3}
  - wait: 30m
  - expect: {quietFor: 30m}
