# Pods that fill three m5.large: the small ones share one, and each big one needs its own. Left alone,
# kube-scheduler spreads the small ones over all three, and no big one fits.
apiVersion: apps/v1
kind: Deployment
metadata: {name: a-small}
spec:
  replicas: 4
  selector: {matchLabels: {app: small}}
  template:
    metadata: {labels: {app: small}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 450m, memory: 128Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: b-big}
spec:
  replicas: 2
  selector: {matchLabels: {app: big}}
  template:
    metadata: {labels: {app: big}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 1800m, memory: 128Mi}}}]
