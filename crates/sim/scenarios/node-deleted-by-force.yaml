# A Node is deleted by force while kerf is down. Its instance is not left running.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1}
  - wait: 3m
  - stop: {}
  - patch: {kind: Node, merge: {metadata: {finalizers: null}}}
  - delete: {kind: Node}
  - scale: {deployment: web, replicas: 0}
  - start
  - wait: 20m
  - expect: {instances: 0, claims: 0}
