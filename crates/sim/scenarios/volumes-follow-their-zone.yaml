# A StatefulSet's pod is replaced in the zone of its volume.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - apply: shared/ebs.yaml
  - apply:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 2
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec:
            containers: [{name: db, resources: {requests: {cpu: 1500m}}}]
        volumeClaimTemplates:
          - metadata: {name: data}
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - patch:
      kind: NodePool
      merge:
        spec:
          template:
            spec:
              requirements:
                - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
                - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
                - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c]}
  - wait: 3m
  - expect: {zones: {us-east-1c: 2}, runningPods: 2}
  - apply: shared/m5-large.yaml
  - delete: {kind: Node, first: 1}
  - wait: 5m
  - expect: {zones: {us-east-1c: 2}, runningPods: 2, launches: 3}
  - wait: 30m
  - expect: {quietFor: 30m}
