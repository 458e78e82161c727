{{- range $app, $given := .Values.workers }}
{{- $worker := mergeOverwrite (deepCopy $.Values.workerDefaults) ($given | default dict) }}
{{- $context := dict "root" $ "app" $app "worker" $worker }}
{{- include "threadmill.checkWorker" $context }}
{{- $name := include "threadmill.nameWith" (list $ (print "worker-" $app)) }}
{{- $selector := set (include "threadmill.workerSelector" $ | fromYaml) "app.kubernetes.io/component" $name }}
{{- $secrets := include "threadmill.workerSecrets" $context | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- toYaml $selector | nindent 4 }}
    app.kubernetes.io/managed-by: {{ $.Release.Service }}
spec:
  {{- if $worker.autoscaling.enabled }}
  {{- include "threadmill.keptReplicas" (list $ $name) | nindent 2 }}
  {{- else }}
  replicas: {{ int $worker.replicas }}
  {{- end }}
  minReadySeconds: {{ int $worker.minReadySeconds }}
  {{- with $worker.strategy }}
  strategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (dict) $selector $worker.podLabels | toYaml | nindent 8 }}
      {{- with $worker.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ or $worker.terminationGracePeriodSeconds (include "threadmill.workerGracePeriod" $context) | int }}
      shareProcessNamespace: {{ $worker.shareProcessNamespace }}
      {{- include "threadmill.podFields" $worker | nindent 6 }}
      containers:
        - name: worker
          image: {{ printf "%s:%s" $worker.image.repository $worker.image.tag | quote }}
          imagePullPolicy: {{ $worker.image.pullPolicy }}
          command: {{ include "threadmill.workerCommand" $context }}
          env:
            {{- include "threadmill.workerEnv" $context | nindent 12 }}
          {{- range $key := list "envFrom" "resources" }}
          {{- with get $worker $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          securityContext:
            {{- include "threadmill.containerSecurity" $worker | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- range $volume, $_ := $secrets }}
            - {name: {{ $volume }}, mountPath: /etc/threadmill/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- with $worker.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: {{ toJson $worker.scratchSize }}}
        {{- range $volume, $secret := $secrets }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $secret.name }}
            items:
              {{- range $secret.files }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
        {{- with $worker.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if $worker.autoscaling.enabled }}
{{- $pool := get (include "threadmill.remotePools" $ | fromYaml) $app }}
{{- $query := include "threadmill.workerLoad" (printf "{%s,pool=%q}" (include "threadmill.series" $ | trimSuffix ",") $pool) }}
{{- $tasksPerPod := $worker.autoscaling.tasksPerPod | default (mul $worker.processes ($worker.concurrency | default 1)) }}
---
{{ include "threadmill.scaledObject" (dict "root" $ "name" $name "key" (printf "workers.%s.autoscaling" $app) "scaling" $worker.autoscaling "query" $query "threshold" $tasksPerPod) }}
{{- end }}
{{- end }}
