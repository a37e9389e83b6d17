# Pods that arrive while a node boots are counted against its room before another is bought.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, requests: {cpu: 500m}}
  - wait: 10s
  - scale: {deployment: web, replicas: 3}
  - wait: 10s
  - expect: {claims: 1, nodes: 0}
  - scale: {deployment: web, replicas: 4}
  - wait: 3m
  - expect: {launches: 2, runningPods: 4}
  - wait: 30m
  - expect: {quietFor: 30m}
