# kerf dies with its gates up. The next process remembers the plan, and leaves no gate.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - restart: {at: toleration, inFlight: dropped, downFor: 10s}
  - apply: shared/tight.yaml
  - wait: 5m
  - expect: {launches: 3, runningPods: 6, closedNodes: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
