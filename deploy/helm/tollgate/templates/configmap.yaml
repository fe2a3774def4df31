apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tollgate.name" . }}
  labels: {{ include "tollgate.labels" . }}
data:
  application.yml: {{ kindIs "string" .Values.config | ternary .Values.config (toYaml .Values.config) | toJson }}
