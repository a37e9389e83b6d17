# Takes a little room on every node, but never keeps one. It tolerates only the taints that every
# DaemonSet does, so it is drained with the rest.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-agent
spec:
  selector:
    matchLabels:
      app: log-agent
  template:
    metadata:
      labels:
        app: log-agent
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: log-agent
          image: public.ecr.aws/eks-distro/kubernetes/pause:3.7
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
