# limits.nodes is never passed, step by step or in one leap.
# https://github.com/kubernetes-sigs/karpenter/issues/2657
kind: Scenario
version: 1
steps:
  - apply: shared/m5.yaml
  - patch:
      kind: NodePool
      merge:
        spec: {limits: {nodes: 3}}
  - deploy:
      name: web
      replicas: 1
      spec:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
  - wait: 3m
  - scale: {deployment: web, replicas: 2}
  - wait: 3m
  - scale: {deployment: web, replicas: 5}
  - wait: 3m
  - expect: {peakClaims: 3, runningPods: 3, pendingPods: 2, event: {contains: limit}}
  - scale: {deployment: web, replicas: 0}
  - wait: 3m
  - expect: {claims: 0}
  - scale: {deployment: web, replicas: 50}
  - wait: 3m
  - expect: {peakClaims: 3, runningPods: 3, pendingPods: 47}
  - wait: 30m
  - expect: {quietFor: 30m}
