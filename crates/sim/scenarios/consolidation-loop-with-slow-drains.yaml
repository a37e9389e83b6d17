# Without steering, a move keeps stranding a pod that a PodDisruptionBudget lets go only minutes into the drain. The pauses
# grow, and an edit of the pool ends them.
kind: Scenario
version: 1
settings: {audit: true, disableSteering: true, featureGates: [SpotToSpotConsolidation], stopDelay: 0s, startDelay: 100s}
steps:
  - apply: shared/m5.yaml
  - patch:
      kind: NodePool
      merge:
        spec:
          disruption: {consolidateAfter: 2m}
          template:
            spec:
              requirements:
                - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
                - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a, m5, r5]}
                - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["2", "4", "8", "16"]}
  - deploy: {name: app0, replicas: 2, requests: {cpu: 250m, memory: 2Gi}, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - deploy: {name: app1, replicas: 5, requests: {cpu: 700m, memory: 256Mi}}
  - deploy: {name: app2, replicas: 3, requests: {cpu: 700m, memory: 2Gi}, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - deploy:
      name: app3
      requests: {cpu: 250m, memory: 256Mi}
      spec:
        topologySpreadConstraints:
          - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: app3}}}
  - wait: 2m
  - scale: {deployment: app0, replicas: 3}
  - scale: {deployment: app3, replicas: 9}
  - wait: 6s
  - delete: {kind: Node, first: 1}
  - wait: 10m
  - apply: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 2, selector: {}}}
  - wait: 3h
  - expect: {launches: 25, runningPods: 20, quietFor: 1h}
  - patch: {kind: NodePool, merge: {spec: {disruption: {consolidateAfter: 3m}}}}
  - wait: 2m
  - expect: {launches: {min: 26}}
  - patch: {kind: NodePool, merge: {spec: {disruption: {consolidateAfter: Never}}}}
  - wait: 10m
