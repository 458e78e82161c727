{{- $config := include "threadmill.config" . | fromYaml }}
{{- $hasVolume := include "threadmill.hasVolume" . }}
{{- $secrets := dict
    "tokens" (ternary (include "threadmill.tokenSecret" .) "" .Values.auth.enabled)
    "tls" .Values.tls.secretName
    "client-ca" .Values.tls.clientCaSecretName }}
{{- $secrets = merge $secrets (include "threadmill.clientSecrets" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "threadmill.name" . }}
  {{- include "threadmill.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ include "threadmill.replicas" . }}
  {{- else }}
  {{- include "threadmill.keptReplicas" (list . (include "threadmill.name" .)) | nindent 2 }}
  {{- end }}
  minReadySeconds: {{ int .Values.minReadySeconds }}
  strategy:
    {{- if $hasVolume }}
    # The new pod cannot open data_dir until the old one has let go of it.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  selector:
    matchLabels:
      {{- include "threadmill.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "threadmill.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/restart-settings: {{ include "threadmill.restartDigest" $config | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ include "threadmill.gracePeriod" . }}
      {{- include "threadmill.podFields" .Values | nindent 6 }}
      containers:
        - name: threadmill
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/threadmill/config/threadmill.yaml]
          env:
            - {name: TMPDIR, value: /tmp}
            {{- if .Values.auth.enabled }}
            # For the command line, through `kubectl exec`.
            - name: THREADMILL_TOKEN_FILE
              value: {{ $config.auth.admin_token_file | default $config.auth.token_file }}
            {{- end }}
            {{- if .Values.postgres.secretName }}
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.postgres.secretName | quote }}
                  key: {{ .Values.postgres.secretKey | quote }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
            {{- if $config.http_listen }}
            - {name: http, containerPort: 8080}
            {{- end }}
          # Over plain HTTP, because the kubelet's gRPC probe has no client certificate to show.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, because a restart cuts the running attempts short.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if .Values.preStopSeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ int .Values.preStopSeconds }}}
          {{- end }}
          resources:
            {{- include "threadmill.resources" . | nindent 12 }}
          securityContext:
            {{- include "threadmill.containerSecurity" dict | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          # Whole folders: a file mounted by subPath is never updated.
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: threadmill-spool, mountPath: /var/spool/threadmill}
            {{- if $hasVolume }}
            - {name: threadmill-data, mountPath: /var/lib/threadmill}
            {{- end }}
            - {name: config, mountPath: /etc/threadmill/config, readOnly: true}
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/threadmill/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: {{ toJson .Values.scratchSize }}}
        - name: threadmill-spool
          emptyDir: {sizeLimit: {{ toJson (.Values.spoolSize | default "12Gi") }}}
        {{- if $hasVolume }}
        - name: threadmill-data
          persistentVolumeClaim:
            claimName: {{ (.Values.persistence).existingClaim | default (include "threadmill.name" .) | quote }}
        {{- end }}
        - name: config
          configMap: {name: {{ include "threadmill.name" . }}}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
