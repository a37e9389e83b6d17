# A drain would not wait for this pod, so the node stays until its grace period is over.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, annotations: {karpenter.sh/do-not-disrupt: "true"}, spec: {terminationGracePeriodSeconds: 3600, tolerations: [{key: karpenter.sh/disrupted, operator: Exists}]}}
  - wait: 3m
  - scale: {deployment: web, replicas: 0}
  - wait: 3m
  - expect: {instances: 1}
  - wait: 1h
  - expect: {instances: 0}
