# A volume narrows a claim to one zone, so its minValues is lowered to match.
# https://github.com/kubernetes-sigs/karpenter/issues/2999
kind: Scenario
version: 1
settings: {minValuesPolicy: BestEffort}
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
                - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
                - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1c], minValues: 2}
  - apply: shared/volume-in-b.yaml
  - wait: 3m
  - expect:
      zones: {us-east-1b: 1}
      runningPods: 1
      objects:
        - kind: NodeClaim
          count: 1
          with:
            metadata: {annotations: {karpenter.sh/nodeclaim-min-values-relaxed: "true"}}
            spec: {requirements: [{key: topology.kubernetes.io/zone, values: [us-east-1b], minValues: 1}]}
  - wait: 30m
  - expect: {quietFor: 30m}
