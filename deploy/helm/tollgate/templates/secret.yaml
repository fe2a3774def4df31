{{- if not .Values.existingSecret }}
{{- $known := (lookup "v1" "Secret" .Release.Namespace (include "tollgate.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tollgate.name" . }}
  labels: {{ include "tollgate.labels" . }}
data:
  {{- range list "token" "decide-token" }}
  {{ . }}: {{ get $known . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
