# Each pod gets a node of a pool that it tolerates and selects. One that selects what no pool offers gets an
# event.
kind: Scenario
version: 1
steps:
  - apply: shared/m5.yaml
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: batch}
      spec:
        template:
          metadata: {labels: {team: batch}}
          spec:
            nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
            taints: [{key: dedicated, value: batch, effect: NoSchedule}]
            requirements:
              - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
              - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  - deploy: {name: web, spec: {nodeSelector: {topology.kubernetes.io/zone: us-east-1b}}}
  - deploy:
      name: batch
      spec:
        nodeSelector: {team: batch}
        tolerations: [{key: dedicated, operator: Exists}]
  - deploy: {name: intolerant, spec: {nodeSelector: {team: batch}}}
  - wait: 3m
  - expect:
      instanceTypes: {m5.large: 1, c5.xlarge: 1}
      runningPods: 2
      pendingPods: 1
      event: {reason: FailedScheduling, contains: dedicated}
  - wait: 30m
  - expect: {quietFor: 30m}
