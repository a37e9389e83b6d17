# Under the Strict policy a pod that cannot meet minValues gets an event and no claim.
# https://github.com/kubernetes-sigs/karpenter/issues/2999
kind: Scenario
version: 1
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
  - expect: {peakClaims: 0, pendingPods: 1, event: {contains: minValues}}
  - wait: 30m
  - expect: {quietFor: 30m}
