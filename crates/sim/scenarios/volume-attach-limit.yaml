# Nodes take five volumes each. Once a real node has shown that, twenty more pods get four nodes in one
# batch. https://github.com/aws/karpenter-provider-aws/issues/3647
kind: Scenario
version: 1
settings: {attachLimit: 5}
steps:
  - apply: shared/m5-large.yaml
  - apply: shared/ebs.yaml
  - deploy:
      name: web
      replicas: 5
      spec:
        volumes:
          - name: scratch
            ephemeral:
              volumeClaimTemplate:
                spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - wait: 3m
  - scale: {deployment: web, replicas: 25}
  - wait: 20s
  - expect: {claims: 5}
  - wait: 3m
  - expect: {launches: 5, runningPods: 25}
  - wait: 30m
  - expect: {quietFor: 30m}
