# Pending pods get nodes, and the nodes go when the pods do. A DaemonSet keeps none of them.
kind: Scenario
version: 1
steps:
  - apply:
      - ../../../examples/inflate/nodeclass.yaml
      - ../../../examples/inflate/nodepool.yaml
      - ../../../examples/inflate/daemonset.yaml
      - ../../../examples/inflate/inflate.yaml
  - scale: {deployment: inflate, replicas: 5}
  - wait: 2m
  - expect: {runningPods: 5, pendingPods: 0}
  - scale: {deployment: inflate, replicas: 20}
  - wait: 2m
  - expect: {runningPods: 20, pendingPods: 0, closedNodes: 0, terminations: 0}
  - scale: {deployment: inflate, replicas: 0}
  - wait: 3m
  - expect: {nodes: 0, claims: 0, instances: 0, evictions: 0}
  - wait: 30m
  - expect: {quietFor: 30m}
