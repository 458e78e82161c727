{{- if .Values.networkPolicy.enabled }}
{{- $rules := list }}
{{- $peersOf := dict "grpc" .Values.networkPolicy.clients "metrics" .Values.networkPolicy.scrapers }}
{{- if include "threadmill.servesHttp" . }}{{ $_ := set $peersOf "http" .Values.networkPolicy.clients }}{{ end }}
{{- $workers := dict "matchLabels" (include "threadmill.workerSelector" . | fromYaml) }}
{{- if .Values.workers }}
  {{- $_ := set $peersOf "grpc" (append ($peersOf.grpc | default list) (dict "podSelector" $workers)) }}
{{- end }}
{{- range $port, $peers := $peersOf }}
  {{- /* A rule with no peers would admit everyone. */}}
  {{- if $peers }}
    {{- $rules = append $rules (dict "from" $peers "ports" (list (dict "port" $port))) }}
  {{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "threadmill.name" . }}
  {{- include "threadmill.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "threadmill.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- toYaml $rules | nindent 4 }}
{{- if .Values.workers }}
---
# Workers listen on no port, so nothing is admitted to their pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "threadmill.nameWith" (list . "workers") }}
  {{- include "threadmill.metadata" . | nindent 2 }}
spec:
  podSelector:
    {{- toYaml $workers | nindent 4 }}
  policyTypes: [Ingress]
{{- end }}
{{- end }}
