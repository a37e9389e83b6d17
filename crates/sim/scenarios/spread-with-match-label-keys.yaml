# Only pods of the same revision count, so the third must go to zone c, whose node is full.
# https://github.com/kubernetes-sigs/karpenter/issues/1569
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - patch:
      kind: NodePool
      merge:
        spec: {disruption: {consolidateAfter: Never}}
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: old-1, labels: {app: web, pod-template-hash: old}}
        spec:
          containers: [{name: web, resources: {requests: {cpu: 900m}}}]
          nodeSelector: {topology.kubernetes.io/zone: us-east-1c}
      - apiVersion: v1
        kind: Pod
        metadata: {name: old-2, labels: {app: web, pod-template-hash: old}}
        spec:
          containers: [{name: web, resources: {requests: {cpu: 900m}}}]
          nodeSelector: {topology.kubernetes.io/zone: us-east-1c}
      - apiVersion: v1
        kind: Pod
        metadata: {name: new-1, labels: {app: web, pod-template-hash: new}}
        spec:
          containers: [{name: web, resources: {requests: {cpu: 900m}}}]
          nodeSelector: {topology.kubernetes.io/zone: us-east-1a}
      - apiVersion: v1
        kind: Pod
        metadata: {name: new-2, labels: {app: web, pod-template-hash: new}}
        spec:
          containers: [{name: web, resources: {requests: {cpu: 900m}}}]
          nodeSelector: {topology.kubernetes.io/zone: us-east-1b}
  - wait: 3m
  - expect: {zones: {us-east-1a: 1, us-east-1b: 1, us-east-1c: 1}}
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: new-3, labels: {app: web, pod-template-hash: new}}
      spec:
        containers: [{name: web, resources: {requests: {cpu: 900m}}}]
        topologySpreadConstraints:
          - maxSkew: 1
            topologyKey: topology.kubernetes.io/zone
            whenUnsatisfiable: DoNotSchedule
            labelSelector: {matchLabels: {app: web}}
            matchLabelKeys: [pod-template-hash]
  - wait: 3m
  - expect: {zones: {us-east-1a: 1, us-east-1b: 1, us-east-1c: 2}, pendingPods: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
