{{/* A Service's name is a DNS label: it has no dots and begins with a letter. A release's need not. */}}
{{- define "threadmill.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (regexMatch "^[a-z]" $name) -}}
  {{- $name = print "threadmill-" $name -}}
{{- else if not (contains "threadmill" $name) -}}
  {{- $name = print $name "-threadmill" -}}
{{- end -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* (list $ SUFFIX): the release's name and the suffix, as a DNS label. If that loses any text, a digest keeps it unique. */}}
{{- define "threadmill.nameWith" -}}
{{- $whole := print (include "threadmill.name" (first .)) "-" (last .) -}}
{{- if regexMatch "^[a-z0-9-]{1,62}[a-z0-9]$" $whole }}{{ $whole }}
{{- else }}{{ regexReplaceAll "[^a-z0-9]" (lower $whole) "-" | trunc 54 }}-{{ sha256sum $whole | trunc 8 }}{{ end -}}
{{- end -}}

{{- define "threadmill.selector" -}}
app.kubernetes.io/name: threadmill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Every app's worker pods. The server's selector matches none of them. */}}
{{- define "threadmill.workerSelector" -}}
app.kubernetes.io/name: threadmill-worker
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Ends with the labels, so that a caller can add more. */}}
{{- define "threadmill.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "threadmill.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "threadmill.tokenSecret" -}}
{{- .Values.auth.secretName | default (print (include "threadmill.name" .) "-tokens") -}}
{{- end -}}

{{/* PromQL label matchers for this release's series. */}}
{{- define "threadmill.series" -}}
{{- .Values.metricsSelector | default (printf "namespace=%q,job=%q" .Release.Namespace (include "threadmill.name" .)) -}}
{{- end -}}
