# A preferred spread may narrow a claim's zones, but never to a claim that the API server refuses.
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
  - deploy:
      name: web
      spec:
        topologySpreadConstraints:
          - maxSkew: 1
            topologyKey: topology.kubernetes.io/zone
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app: web}}
  - wait: 3m
  - expect: {launches: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
