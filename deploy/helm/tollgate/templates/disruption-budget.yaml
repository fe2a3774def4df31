apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tollgate.name" . }}
  labels: {{ include "tollgate.labels" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "tollgate.labels" . }}
