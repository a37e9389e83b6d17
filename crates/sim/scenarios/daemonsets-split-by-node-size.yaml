# A DaemonSet is charged only to the types that it runs on.
# https://github.com/kubernetes-sigs/karpenter/issues/715
kind: Scenario
version: 1
steps:
  - apply: shared/m5.yaml
  - apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: small}
      spec:
        selector: {matchLabels: {app: small}}
        template:
          metadata: {labels: {app: small}}
          spec:
            containers: [{name: main, resources: {requests: {cpu: 200m}}}]
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["5"]}]
  - apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: large}
      spec:
        selector: {matchLabels: {app: large}}
        template:
          metadata: {labels: {app: large}}
          spec:
            containers: [{name: main, resources: {requests: {cpu: 2000m}}}]
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["4"]}]
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - expect:
      instanceTypes: {m5.large: 1}
      objects: [{kind: Pod, with: {status: {phase: Pending}}, count: 0}]
  - delete: {kind: Deployment}
  - wait: 3m
  - deploy: {name: web, replicas: 1, requests: {cpu: 6500m}}
  - wait: 3m
  - expect:
      instanceTypes: {m5.4xlarge: 1}
      objects: [{kind: Pod, with: {status: {phase: Pending}}, count: 0}]
  - wait: 30m
  - expect: {quietFor: 30m}
