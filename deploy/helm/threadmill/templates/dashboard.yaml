{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "threadmill.name" . }}-dashboard
  {{- include "threadmill.metadata" . | nindent 2 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  threadmill.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
