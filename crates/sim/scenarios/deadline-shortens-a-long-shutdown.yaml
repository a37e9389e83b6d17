# A pod that is already shutting down keeps all the time that the deadline leaves.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - patch: {kind: NodePool, merge: {spec: {disruption: {consolidateAfter: Never}, template: {spec: {terminationGracePeriod: 10m}}}}}
  - deploy: {name: web, replicas: 1, spec: {terminationGracePeriodSeconds: 3600}}
  - wait: 3m
  - scale: {deployment: web, replicas: 0}
  - wait: 15m
  - delete: {kind: NodeClaim}
  - wait: 9m
  - expect: {instances: 1}
  - wait: 2m
  - expect: {instances: 0, claims: 0}

