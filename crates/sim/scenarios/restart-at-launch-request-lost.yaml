# kerf dies while launching an instance, and the request never arrives. The pod gets exactly one instance.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - restart: {at: launch, inFlight: dropped, downFor: 5s}
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 5m
  - expect: {launches: 1, claims: 1, nodes: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
