{{- define "threadmill.replicas" -}}
{{- if kindIs "invalid" .Values.replicas }}{{ if .Values.postgres.secretName }}2{{ else }}1{{ end }}
{{- else }}{{ int .Values.replicas }}{{ end -}}
{{- end -}}

{{- define "threadmill.hasSeveralReplicas" -}}
{{- if or .Values.autoscaling.enabled (gt (include "threadmill.replicas" . | int) 1) }}true{{ end -}}
{{- end -}}

{{- define "threadmill.hasVolume" -}}
{{- $wanted := (.Values.persistence).enabled -}}
{{- $several := include "threadmill.hasSeveralReplicas" . -}}
{{- if and $wanted $several -}}
  {{- fail "persistence is for one replica, since one server holds the volume; set replicas: 1 and no autoscaling, or share the tasks through postgres.secretName and turn persistence off" -}}
{{- end -}}
{{- if or $wanted (and (kindIs "invalid" $wanted) (not $several) (not .Values.postgres.secretName)) }}true{{ end -}}
{{- end -}}

{{- define "threadmill.volumeSize" }}{{ toJson ((.Values.persistence).size | default "10Gi") }}{{ end -}}

{{/*
The folder is below the mount, whose root the server does not own. A quarter of the volume is for
retained results, and the rest for the payloads of unfinished tasks.
*/}}
{{- define "threadmill.addDataDir" -}}
{{- if include "threadmill.hasVolume" . -}}
  {{- $_ := set .config "data_dir" "/var/lib/threadmill/data" -}}
  {{- $volume := include "threadmill.bytes" (list "persistence.size" ((.Values.persistence).size | default "10Gi")) | int64 -}}
  {{- if kindIs "invalid" .config.retention.disk_size -}}
    {{- $_ := set .config.retention "disk_size" (printf "%dB" (div $volume 4)) -}}
  {{- else if ge (include "threadmill.bytes" (list "config.retention.disk_size" .config.retention.disk_size) | int64) $volume -}}
    {{- fail "config.retention.disk_size is not below persistence.size; lower it or raise that" -}}
  {{- end -}}
{{- else -}}
  {{- $_ := set .config "data_dir" "none" -}}
{{- end -}}
{{- end -}}

{{- define "threadmill.checkSchedules" -}}
{{- if include "threadmill.hasSeveralReplicas" . -}}
  {{- /* An app's code may have schedules, which the chart cannot see. */ -}}
  {{- range $name, $app := .config.apps -}}
    {{- $poolName := ($app).pool | default "default" | toString -}}
    {{- if kindIs "invalid" (get $.config.pools $poolName | default dict).durable -}}
      {{- fail (printf "config.apps.%s is in the local pool %s, so every replica would run the schedules in its code; set postgres.secretName, or config.pools.%s.durable: false to accept that" $name $poolName $poolName) -}}
    {{- end -}}
  {{- end -}}
  {{- range $name, $schedule := .config.schedules -}}
    {{- $handler := get $.config.handlers (($schedule).handler | default "default" | toString) | default dict -}}
    {{- /* A handler that the file does not define is a function of an app. */ -}}
    {{- $apps := $.config.apps | default dict -}}
    {{- if and $apps (or $handler.app (not $handler)) -}}
      {{- $handler = get $apps ($handler.app | default (keys $apps | sortAlpha | first) | toString) | default dict -}}
    {{- end -}}
    {{- $poolName := $handler.pool | default "default" | toString -}}
    {{- if not (include "threadmill.isTrue" (get $.config.pools $poolName | default dict).durable) -}}
      {{- fail (printf "config.schedules.%s is in the local pool %s, so every replica would run it; set replicas: 1 and no autoscaling, or set postgres.secretName and config.pools.%s.durable: true" $name $poolName $poolName) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
