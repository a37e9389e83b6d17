# A pool asks for a zone without a subnet. No node can be there, so it is no domain.
# https://github.com/kubernetes-sigs/karpenter/issues/3272
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: nowhere}
      spec:
        template:
          spec:
            nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
            requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [us-east-1z]}]
  - deploy:
      name: web
      replicas: 3
      requests: {cpu: 1500m}
      spec:
        topologySpreadConstraints:
          - maxSkew: 1
            topologyKey: topology.kubernetes.io/zone
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app: web}}
  - wait: 3m
  - expect: {podsByZone: {us-east-1a: 1, us-east-1b: 1, us-east-1c: 1}}
  - scale: {deployment: web, replicas: 6}
  - wait: 3m
  - expect: {podsByZone: {us-east-1a: 2, us-east-1b: 2, us-east-1c: 2}, launches: 6}
  - wait: 30m
  - expect: {quietFor: 30m}
