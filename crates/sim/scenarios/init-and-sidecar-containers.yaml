# An init container needs its own request and those of the sidecars before it.
# https://github.com/kubernetes-sigs/karpenter/issues/479
kind: Scenario
version: 1
steps:
  - apply: shared/m5.yaml
  - deploy:
      name: web
      requests: {cpu: 500m}
      spec:
        initContainers:
          - {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 1000m}}}
          - {name: setup, resources: {requests: {cpu: 3000m}}}
  - wait: 3m
  - expect: {instanceTypes: {m5.2xlarge: 1}, runningPods: 1}
  - delete: {kind: Deployment}
  - wait: 3m
  - deploy:
      name: web
      requests: {cpu: 500m}
      spec:
        initContainers:
          - {name: setup, resources: {requests: {cpu: 3000m}}}
          - {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 1000m}}}
  - wait: 3m
  - expect: {instanceTypes: {m5.xlarge: 1}, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
