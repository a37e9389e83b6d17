# A pod that must not be disrupted holds its node until the annotation goes.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - wait: 3m
  - delete: {kind: NodeClaim}
  - wait: 20m
  - expect: {evictions: 0, terminations: 0, runningPods: 1}
  - annotate: {kind: Pod, annotations: {karpenter.sh/do-not-disrupt: null}}
  - wait: 5m
  - expect: {evictions: 1, terminations: 1, runningPods: 1, nodes: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
