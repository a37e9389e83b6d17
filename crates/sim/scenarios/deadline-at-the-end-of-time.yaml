# A deadline at the end of time is as good as none.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1}
  - wait: 3m
  - annotate: {kind: NodeClaim, annotations: {karpenter.sh/nodeclaim-termination-timestamp: "9999-12-30T22:00:00Z"}}
  - delete: {kind: NodeClaim}
  - wait: 3m
  - expect: {launches: 2, terminations: 1, runningPods: 1}
