{{- $scaling := .Values.autoscaling }}
{{- if $scaling.enabled }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas; lower it or raise that" }}
{{- end }}
{{- if not (or .Values.serviceMonitor.enabled .Values.metricsSelector) }}
  {{- fail "autoscaling needs the pods' metrics; set serviceMonitor.enabled, or scrape them yourself and set metricsSelector" }}
{{- end }}
{{- $series := printf "{%s}" (include "threadmill.series" .) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "threadmill.name" . }}
  {{- include "threadmill.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "threadmill.name" . }}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # KEDA's own choice adds a prefix, and may then be too long.
      name: {{ include "threadmill.name" . }}
      behavior:
        {{- toYaml $scaling.behavior | nindent 8 }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      {{- with $scaling.authenticationRef }}
      authenticationRef:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      metadata:
        {{- with $scaling.triggerMetadata }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        serverAddress: {{ required "autoscaling needs autoscaling.prometheusUrl, the address of your Prometheus" $scaling.prometheusUrl | quote }}
        threshold: {{ $scaling.tasksPerThread | toString | quote }}
        # No data is an error, which keeps the replicas. Read as zero, it would remove busy ones.
        ignoreNullValues: "false"
        # How many replicas the busiest pool's queued and running tasks would fill. Every replica
        # reports the whole of a durable pool's queue, so that counts once.
        query: |
          max(
            (
              sum by (pool) (threadmill_pool_active_threads{{ $series }})
              + sum by (pool) (
                (threadmill_pool_queue_depth{{ $series }} and threadmill_pool_durable{{ $series }} == 0)
                or max by (pool) (threadmill_pool_queue_depth{{ $series }} and threadmill_pool_durable{{ $series }} == 1)
              )
            )
            / avg by (pool) (threadmill_pool_max_size{{ $series }})
          )
{{- end }}
