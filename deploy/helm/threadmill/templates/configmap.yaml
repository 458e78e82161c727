apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "threadmill.name" . }}
  {{- include "threadmill.metadata" . | nindent 2 }}
data:
  threadmill.yaml: |
    {{- include "threadmill.config" . | nindent 4 }}
