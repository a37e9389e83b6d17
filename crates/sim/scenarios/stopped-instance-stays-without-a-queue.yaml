# With no interruption queue, a stopped instance is only a node that is not Ready. Its pods keep it until they are lost.
kind: Scenario
version: 1
settings: {interruptionQueue: false}
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - interrupt: {kind: Node, by: stop}
  - wait: 4m30s
  - expect: {launches: 1, claims: 1, evictions: 0}
  - wait: 10m
  - expect: {claims: 1, runningPods: 1}
