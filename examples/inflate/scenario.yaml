# Pending pods get nodes, and the nodes go when the pods do.
kind: Scenario
version: 1
steps:
  - apply: nodeclass.yaml
  - apply: nodepool.yaml
  - apply: daemonset.yaml
  - apply: inflate.yaml
  - scale: {deployment: inflate, replicas: 5}
  - wait: 5m
  - scale: {deployment: inflate, replicas: 20}
  - wait: 5m
  - scale: {deployment: inflate, replicas: 0}
  - wait: 5m
