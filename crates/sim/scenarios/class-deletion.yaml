# A deleted EC2NodeClass launches nothing more, and stays until its last claim has gone.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - delete: {kind: EC2NodeClass}
  - scale: {deployment: web, replicas: 2}
  - wait: 3m
  - expect: {launches: 1, runningPods: 1, objects: [{kind: EC2NodeClass, count: 1}]}
  - scale: {deployment: web, replicas: 0}
  - delete: {kind: NodeClaim}
  - wait: 12m
  - expect: {instances: 0, objects: [{kind: EC2NodeClass, count: 0}]}
  - wait: 30m
  - expect: {quietFor: 30m}
