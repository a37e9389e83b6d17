# A Node that has lost its finalizer is still drained, and its protected pod still holds it.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - wait: 3m
  - patch: {kind: Node, merge: {metadata: {finalizers: null}}}
  - wait: 10m
  - delete: {kind: NodeClaim}
  - wait: 3m
  - expect: {instances: 1, runningPods: 1, evictions: 0}
