# Neither a budget nor do-not-disrupt holds a node past its terminationGracePeriod.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - patch:
      kind: NodePool
      merge:
        spec: {template: {spec: {terminationGracePeriod: 5m}}}
  - deploy: {name: web, replicas: 1, requests: {cpu: 100m}}
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}
  - deploy: {name: pinned, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - wait: 3m
  - delete: {kind: NodeClaim}
  - wait: 4m
  - expect: {terminations: 0, runningPods: 2}
  - wait: 4m
  - expect: {terminations: 1, evictions: 0, runningPods: 2, nodes: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
