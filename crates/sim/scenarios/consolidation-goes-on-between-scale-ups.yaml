# Again and again a Deployment grows just after its pods were moved. That is no loop, and the pool's pauses stay short.
kind: Scenario
version: 1
steps:
  - apply: shared/m5.yaml
  - deploy: {name: web, replicas: 0, requests: {cpu: 500m}}
  - scale: {deployment: web, replicas: 30}
  - wait: 10m
  - scale: {deployment: web, replicas: 20}
  - wait: 100s
  - scale: {deployment: web, replicas: 30}
  - wait: 10m
  - scale: {deployment: web, replicas: 20}
  - wait: 100s
  - scale: {deployment: web, replicas: 30}
  - wait: 10m
  - scale: {deployment: web, replicas: 20}
  - wait: 100s
  - scale: {deployment: web, replicas: 30}
  - wait: 10m
  - scale: {deployment: web, replicas: 20}
  - wait: 100s
  - scale: {deployment: web, replicas: 30}
  - wait: 10m
  - scale: {deployment: web, replicas: 20}
  - wait: 100s
  - scale: {deployment: web, replicas: 30}
  - wait: 10m
  - scale: {deployment: web, replicas: 20}
  - wait: 100s
  - scale: {deployment: web, replicas: 30}
  - wait: 10m
  - scale: {deployment: web, replicas: 20}
  - wait: 100s
  - wait: 5m
  - expect: {runningPods: 20, pricePerHour: {max: 0.58}}
