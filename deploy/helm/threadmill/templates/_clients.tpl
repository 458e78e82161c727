{{/*
The Secrets of the named clients, by the names of their volumes. Clients that share a Secret share its
volume, so adding one of them changes no pod.
*/}}
{{- define "threadmill.clientSecrets" -}}
{{- $secrets := dict -}}
{{- with .Values.auth.clientsSecretName }}{{ $_ := set $secrets "clients" . }}{{ end -}}
{{- range .Values.auth.clients -}}
  {{- with (.).secretName }}{{ $_ := set $secrets (include "threadmill.clientVolume" .) . }}{{ end -}}
{{- end -}}
{{- toYaml $secrets -}}
{{- end -}}

{{/* A Secret's name may be too long for a volume, or have dots. */}}
{{- define "threadmill.clientVolume" }}client-{{ sha256sum . | trunc 12 }}{{ end -}}

{{- define "threadmill.addClients" -}}
{{- $clients := dict -}}
{{- range $name, $client := .Values.auth.clients -}}
  {{- if not $.Values.auth.enabled }}{{ fail "auth.clients needs auth.enabled" }}{{ end -}}
  {{- $client = $client | default dict -}}
  {{- $file := printf "clients/%s" ($client.secretKey | default $name) -}}
  {{- if $client.secretName -}}
    {{- $file = printf "%s/%s" (include "threadmill.clientVolume" $client.secretName) ($client.secretKey | default "token") -}}
  {{- else if not $.Values.auth.clientsSecretName -}}
    {{- fail (printf "auth.clients.%s has no Secret; set auth.clientsSecretName, or give it a secretName" $name) -}}
  {{- end -}}
  {{- $_ := set $clients $name (set (omit $client "secretName" "secretKey") "token_file" (print "/etc/threadmill/" $file)) -}}
{{- end -}}
{{- if $clients }}{{ $_ := set .config.auth "clients" $clients }}{{ end -}}
{{- end -}}
