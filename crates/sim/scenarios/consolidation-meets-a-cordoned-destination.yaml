# A destination is cordoned while kerf tries to gate it, after the pods were found to fit. No pod is evicted for that plan.
# A budget of zero holds the action once its replacements are launched, so that the taint comes at a known time.
kind: Scenario
version: 1
steps:
  - apply: [shared/m5.yaml, shared/splittable.yaml]
  - patch:
      kind: NodePool
      merge:
        spec:
          template:
            spec:
              requirements:
                - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
                - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.4xlarge]}
  - wait: 2m
  - scale: {deployment: pad, replicas: 0}
  - wait: 30s
  - expect: {claims: 4, nodes: 1}
  - patch: {kind: NodePool, merge: {spec: {disruption: {budgets: [{nodes: "0"}]}}}}
  - wait: 1m
  - patch: {kind: NodePool, merge: {spec: {disruption: {budgets: [{nodes: 100%}]}}}}
  - wait: 3s
  - expect: {objects: [{kind: Node, with: {spec: {taints: [{key: karpenter.sh/disrupted}]}}, count: 1}]}
  - denyNodePatches
  - wait: 5s
  - patch: {kind: Node, selector: {node.kubernetes.io/instance-type: m5.large}, first: 1, merge: {spec: {unschedulable: true}}}
  - wait: 5s
  - recover
  - wait: 10s
  - expect: {evictions: 0}
  - patch: {kind: Node, merge: {spec: {unschedulable: false}}}
  - wait: 10m
  - expect: {instanceTypes: {m5.large: 3}, evictions: 6, runningPods: 6, closedNodes: 0}
