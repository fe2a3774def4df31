{{- $secret := .Values.existingSecret | default (include "tollgate.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tollgate.name" . }}
  labels: {{ include "tollgate.labels" . }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{ include "tollgate.labels" . }}
  template:
    metadata:
      labels: {{ include "tollgate.labels" . }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # After the drain, the last counts go to Redis.
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 15 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "tollgate.labels" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tollgate
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          workingDir: /etc/tollgate
          args:
            - run
            - --set=server.port=8080
            - --set=tollgate.admin.port=9090
            - --set=tollgate.admin.address=0.0.0.0
            - --set=tollgate.server.shutdown-delay={{ .Values.drain.delaySeconds }}s
            - --set=tollgate.server.shutdown-timeout={{ .Values.drain.timeoutSeconds }}s
            {{- if .Values.rls }}
            - --set=tollgate.rls.port=8081
            - --set=tollgate.rls.address=0.0.0.0
            {{- end }}
          env:
            - name: TOLLGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ $secret }}, key: token}
            - name: TOLLGATE_ADMIN_DECIDETOKEN
              valueFrom:
                secretKeyRef: {name: {{ $secret }}, key: decide-token}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
            {{- if .Values.rls }}
            - {name: rls, containerPort: 8081}
            {{- end }}
          # A start may wait for a configuration server, and for the overrides in Redis.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tollgate, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ include "tollgate.name" . }}
