# Two machines with one GPU cost less than one with four, and none is added while the GPUs are still to be
# advertised. https://github.com/aws/karpenter-provider-aws/issues/5379
kind: Scenario
version: 1
settings: {deviceDelay: 90s}
steps:
  - apply: shared/m5.yaml
  - patch:
      kind: NodePool
      merge:
        spec:
          template:
            spec:
              requirements:
                - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
                - {key: karpenter.k8s.aws/instance-family, operator: In, values: [g5]}
  - deploy: {name: train, replicas: 2, requests: {cpu: 2, memory: 13Gi, nvidia.com/gpu: 1}}
  - wait: 5m
  - expect: {instanceTypes: {g5.xlarge: 2}, launches: 2, runningPods: 2, pricePerHour: 2.012}
  - wait: 30m
  - expect: {quietFor: 30m}
