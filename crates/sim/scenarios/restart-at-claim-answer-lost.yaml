# kerf dies while creating a claim, and the request is carried out. The pod gets exactly one instance.
kind: Scenario
version: 1
steps:
  - apply: shared/m5-large.yaml
  - restart: {at: claim, inFlight: carriedOut, downFor: 5s}
  - deploy: {name: web, replicas: 1, requests: {cpu: 1500m}}
  - wait: 5m
  - expect: {launches: 1, claims: 1, nodes: 1, runningPods: 1}
  - wait: 30m
  - expect: {quietFor: 30m}
