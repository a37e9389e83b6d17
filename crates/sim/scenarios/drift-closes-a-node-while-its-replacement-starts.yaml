# A drifted node takes no more pods once its replacement is launched, and opens again if a budget shuts or that never joins.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 3m
  - neverJoin: 1
  - patch: {kind: NodePool, merge: {spec: {template: {metadata: {labels: {edition: second}}}}}}
  - wait: 1m
  - expect: {launches: 2, objects: [{kind: Node, with: {spec: {taints: [{key: karpenter.sh/disrupted}]}}, count: 1}]}
  - patch: {kind: NodePool, merge: {spec: {disruption: {budgets: [{nodes: "0"}]}}}}
  - wait: 5s
  - expect: {closedNodes: 0}
  - patch: {kind: NodePool, merge: {spec: {disruption: {budgets: [{nodes: "1"}]}}}}
  - wait: 9m5s
  - expect: {closedNodes: 0, evictions: 0, runningPods: 1}
  - wait: 5m
  - expect: {launches: 3, claims: 1, evictions: 1, runningPods: 1, closedNodes: 0}
