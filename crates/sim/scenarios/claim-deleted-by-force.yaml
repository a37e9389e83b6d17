# A claim is deleted by force while kerf is down. Its instance is collected, after a drain.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1}
  - wait: 3m
  - stop: {}
  - patch: {kind: Node, merge: {metadata: {finalizers: null, ownerReferences: null}}}
  - patch: {kind: NodeClaim, merge: {metadata: {finalizers: null}}}
  - delete: {kind: NodeClaim}
  - start
  - wait: 10m
  - expect: {instances: 1, terminations: 1, evictions: 1, runningPods: 1}
