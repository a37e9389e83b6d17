# Pods that fill three m5.large to the brim, one big and one small on each. Left alone, kube-scheduler
# puts the small ones together on the first node, and a big one is left over.
apiVersion: apps/v1
kind: Deployment
metadata: {name: a-small}
spec:
  replicas: 3
  selector: {matchLabels: {app: small}}
  template:
    metadata: {labels: {app: small}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 600m, memory: 128Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: b-big}
spec:
  replicas: 3
  selector: {matchLabels: {app: big}}
  template:
    metadata: {labels: {app: big}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 1300m, memory: 128Mi}}}]
