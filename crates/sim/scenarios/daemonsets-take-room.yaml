# A DaemonSet's request tips a pod onto a bigger type, and does not keep the node afterwards.
kind: Scenario
version: 1
steps:
  - apply: shared/m5.yaml
  - apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec:
            containers: [{name: main, resources: {requests: {cpu: 500m}}}]
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - expect:
      instanceTypes: {m5.xlarge: 1}
      objects: [{kind: Pod, with: {status: {phase: Pending}}, count: 0}]
  - scale: {deployment: web, replicas: 0}
  - wait: 3m
  - expect: {nodes: 0, claims: 0, instances: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
