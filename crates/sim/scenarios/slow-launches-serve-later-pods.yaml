# Claims whose pods went while EC2 was throttled are used for the pods that came instead.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - wait: 1m
  - failCalls: {action: CreateFleet, code: RequestLimitExceeded}
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 20s
  - delete: {kind: Deployment, name: web}
  - deploy: {name: web2, replicas: 2, requests: {cpu: 1500m}}
  - wait: 20s
  - recover
  - wait: 10m
  - expect: {launches: 2, runningPods: 2}
