{{/* The server's side of remote apps. */}}

{{/* The pool of each app that has `remote: true`, as a map by the app's name. */}}
{{- define "threadmill.remotePools" -}}
{{- $pools := dict -}}
{{- range $name, $app := .Values.config.apps -}}
  {{- if include "threadmill.isTrue" ($app).remote -}}
    {{- $_ := set $pools $name ($app.pool | default "default" | toString) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $pools -}}
{{- end -}}

{{- define "threadmill.addRemoteApps" -}}
{{- range $name, $poolName := include "threadmill.remotePools" . | fromYaml -}}
  {{- if not (hasKey $.config.pools $poolName) -}}
    {{- fail (printf "config.apps.%s.pool is %s, which is not in config.pools" $name $poolName) -}}
  {{- end -}}
  {{- if and (include "threadmill.hasSeveralReplicas" $) (not (include "threadmill.isTrue" (get $.config.pools $poolName).durable)) -}}
    {{- fail (printf "config.apps.%s is remote and in the local pool %s, so a replica with no worker would keep its tasks waiting; set replicas: 1 and no autoscaling, or set postgres.secretName and config.pools.%s.durable: true" $name $poolName $poolName) -}}
  {{- end -}}
  {{- if $.Values.auth.enabled -}}
    {{- $_ := set $.config.auth "worker_token_file" "/etc/threadmill/tokens/worker-token" -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
What workers dial. With several replicas it is the headless Service, from whose addresses each worker
picks one. For a single server it is the Service in worker-service.yaml.
*/}}
{{- define "threadmill.addressForWorkers" -}}
{{- $service := include "threadmill.nameWith" (list . "workers") -}}
{{- if include "threadmill.hasSeveralReplicas" . }}{{ $service = include "threadmill.name" . }}{{ end -}}
{{- printf "%s.%s.svc:50051" $service .Release.Namespace -}}
{{- end -}}
