{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "threadmill.name" . }}
  {{- include "threadmill.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  # Or a pod whose workers never load could block a node's drain for good.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "threadmill.selector" . | nindent 6 }}
{{- end }}
