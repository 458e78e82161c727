{{/*
Each template here takes a map: `root` is the chart's context, `app` is the app's name, and `worker` is
its entry under `workers`, on top of `workerDefaults`.
*/}}

{{- define "threadmill.checkWorker" -}}
{{- $values := .root.Values -}}
{{- $key := print "workers." .app -}}
{{- $pools := include "threadmill.remotePools" .root | fromYaml -}}
{{- if not (hasKey $pools .app) -}}
  {{- fail (printf "%s is for an app that is not remote; set config.apps.%s.remote: true" $key .app) -}}
{{- end -}}
{{- $_ := required (printf "%s.image.repository is missing; name the image that has the app's code" $key) .worker.image.repository -}}
{{- $_ := required (printf "%s.image.tag is missing; name the version of the app's image" $key) .worker.image.tag -}}
{{- if not .worker.command -}}
  {{- fail (printf "%s.command is missing; write the command that starts the worker, such as [python3, -m, threadmill.worker, \"model:app\"]" $key) -}}
{{- end -}}
{{- if and $values.tls.clientCaSecretName (not .worker.tls.certSecretName) -}}
  {{- fail (printf "tls.clientCaSecretName makes workers show a certificate; set %s.tls.certSecretName" $key) -}}
{{- end -}}
{{- if and (compact (values .worker.tls)) (not $values.tls.secretName) -}}
  {{- fail (printf "%s.tls is set, but the server has no TLS; set tls.secretName too" $key) -}}
{{- end -}}
{{- if and .worker.autoscaling.enabled (eq (int .worker.autoscaling.minReplicas) 0) -}}
  {{- if not (include "threadmill.listedFunctions" . | fromYaml) -}}
    {{- fail (printf "%s scales from zero, but no task could be queued before a worker had declared the app's functions; list them in config.handlers, as NAME: {app: %s}, or set %s.autoscaling.minReplicas: 1" $key .app $key) -}}
  {{- end -}}
  {{- $pool := get $pools .app -}}
  {{- if eq (toString (get ($values.config.pools | default dict) $pool | default dict).queue_capacity) "0" -}}
    {{- fail (printf "%s scales from zero on queued tasks, but config.pools.%s.queue_capacity is 0; raise it, or set %s.autoscaling.minReplicas: 1" $key $pool $key) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The app's entries under config.handlers. */}}
{{- define "threadmill.listedFunctions" -}}
{{- $functions := dict -}}
{{- range $name, $handler := .root.Values.config.handlers -}}
  {{- if eq (toString ($handler).app) $.app }}{{ $_ := set $functions $name $handler }}{{ end -}}
{{- end -}}
{{- toYaml $functions -}}
{{- end -}}

{{/* The worker's command with the chart's flags, which go before any `--` that begins another program's arguments. */}}
{{- define "threadmill.workerCommand" -}}
{{- $flags := list "--connect" (include "threadmill.addressForWorkers" .root) "--app" .app "--processes" (.worker.processes | int | toString) -}}
{{- with .worker.concurrency }}{{ $flags = concat $flags (list "--concurrency" (int . | toString)) }}{{ end -}}
{{- $own := list -}}
{{- $rest := list -}}
{{- range .worker.command -}}
  {{- if or $rest (eq . "--") -}}
    {{- $rest = append $rest . -}}
  {{- else if regexMatch "^--(connect|app|processes|concurrency)(=|$)" . -}}
    {{- fail (printf "workers.%[1]s.command has %[2]s; remove it, since the chart adds --connect and --app, and takes the others from workers.%[1]s.processes and .concurrency" $.app .) -}}
  {{- else -}}
    {{- $own = append $own . -}}
  {{- end -}}
{{- end -}}
{{- concat $own $flags $rest | toJson -}}
{{- end -}}

{{/*
The Secrets that the pod mounts, by volume. `files` has the only keys that it may read from each, by the
variable that gives the worker their path.
*/}}
{{- define "threadmill.workerSecrets" -}}
{{- if .root.Values.auth.enabled }}
tokens:
  name: {{ include "threadmill.tokenSecret" .root | quote }}
  files: {THREADMILL_WORKER_TOKEN_FILE: worker-token}
{{- end }}
{{- with .root.Values.tls.secretName }}
server-ca:
  name: {{ $.worker.tls.caSecretName | default . | quote }}
  files: {THREADMILL_TLS_CA_FILE: ca.crt}
{{- end }}
{{- with .worker.tls.certSecretName }}
tls:
  name: {{ quote . }}
  files: {THREADMILL_TLS_CERT_FILE: tls.crt, THREADMILL_TLS_KEY_FILE: tls.key}
{{- end }}
{{- end -}}

{{/* The chart's variables, but for any that the worker's `env` sets, and then that list. */}}
{{- define "threadmill.workerEnv" -}}
{{- $variables := dict "HOME" "/tmp" "TMPDIR" "/tmp" -}}
{{- range $volume, $secret := include "threadmill.workerSecrets" . | fromYaml -}}
  {{- range $variable, $file := $secret.files -}}
    {{- $_ := set $variables $variable (printf "/etc/threadmill/%s/%s" $volume $file) -}}
  {{- end -}}
{{- end -}}
{{- if .root.Values.tls.secretName -}}
  {{- $clientsName := printf "%s.%s.svc" (include "threadmill.name" .root) .root.Release.Namespace -}}
  {{- $_ := set $variables "THREADMILL_TLS_SERVER_NAME" (.worker.tls.serverName | default $clientsName) -}}
{{- end -}}
{{- range .worker.env }}{{ $_ := unset $variables .name }}{{ end -}}
{{- $env := list -}}
{{- range $name, $value := $variables }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end -}}
{{- concat $env (.worker.env | default list) | toYaml -}}
{{- end -}}

{{/*
Time for the longest attempt to time out and be killed, for a lease in which to deliver its result, and 10 seconds
to spare. A timeout of 0s, the default, counts as an hour: the function then has no limit, or sets one in its code.
*/}}
{{- define "threadmill.workerGracePeriod" -}}
{{- $config := include "threadmill.config" .root | fromYaml -}}
{{- $app := get $config.apps .app -}}
{{- $entries := dict (print "apps." .app) (merge (dict) $app (dict "timeout" "0s" "kill_grace" "2s")) -}}
{{- range $name, $function := include "threadmill.listedFunctions" . | fromYaml -}}
  {{- $_ := set $entries (print "handlers." $name) $function -}}
{{- end -}}
{{- $longest := dict "timeout" 0 "kill_grace" 0 -}}
{{- range $path, $entry := $entries -}}
  {{- range $key, $duration := pick $entry "timeout" "kill_grace" -}}
    {{- $seconds := include "threadmill.seconds" (list (printf "config.%s.%s" $path $key) $duration) -}}
    {{- if and (eq $key "timeout") (eq $seconds "0") }}{{ $seconds = 3600 }}{{ end -}}
    {{- $_ := set $longest $key (max $seconds (get $longest $key)) -}}
  {{- end -}}
{{- end -}}
{{- $lease := list (printf "config.apps.%s.lease" .app) ($app.lease | default "30s") -}}
{{- if and $config.postgres (include "threadmill.isTrue" (get $config.pools ($app.pool | default "default" | toString)).durable) -}}
  {{- $lease = list "config.postgres.lease" ($config.postgres.lease | default "30s") -}}
{{- end -}}
{{- add $longest.timeout $longest.kill_grace (include "threadmill.seconds" $lease) 10 -}}
{{- end -}}
