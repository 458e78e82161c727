{{- if and .Values.auth.enabled (not .Values.auth.secretName) }}
{{- $name := include "threadmill.tokenSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "threadmill.metadata" . | nindent 2 }}
data:
  {{- range list "token" "admin-token" "worker-token" (ternary "viewer-token" "" (.Values.auth.viewerToken | default false)) | compact }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
