{{/* The server's configuration file: .Values.config, completed. */}}
{{- define "threadmill.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- range list "limits" "retention" "pools" "handlers" -}}
  {{- $_ := set $config . (get $config . | default dict) -}}
{{- end -}}
{{- $_ := set $config "listen" ":50051" -}}
{{- $_ := set $config "metrics_listen" ":9464" -}}
{{- $memory := include "threadmill.bytes" (list "resources.limits.memory" (include "threadmill.resources" . | fromYaml).limits.memory) | int64 -}}
{{- $step := dict "config" $config "memory" $memory "Values" .Values "Release" .Release -}}
{{- include "threadmill.checkKeys" (list "config" $config) -}}
{{- if include "threadmill.servesHttp" . }}{{ include "threadmill.addHttp" $step }}{{ end -}}
{{- include "threadmill.addAccess" $step -}}
{{- include "threadmill.addClients" $step -}}
{{- include "threadmill.addSpool" $step -}}
{{- include "threadmill.sizePools" $step -}}
{{- include "threadmill.addDatabase" $step -}}
{{- include "threadmill.addDataDir" $step -}}
{{- include "threadmill.addRemoteApps" $step -}}
{{- include "threadmill.checkSchedules" $step -}}
{{- include "threadmill.fitServer" $step -}}
{{- if .Values.limitHandlerMemory }}{{ include "threadmill.fitHandlers" $step }}{{ end -}}
{{- toYaml $config -}}
{{- end -}}

{{- define "threadmill.servesHttp" }}{{ if or (.Values.http).enabled (.Values.ingress).enabled }}true{{ end }}{{ end -}}

{{/* (list PATH MAP): Helm reads YAML 1.1, in which a param named y becomes one named true. */}}
{{- define "threadmill.checkKeys" -}}
{{- range $key, $value := last . -}}
  {{- if has $key (list "true" "false") -}}
    {{- fail (printf "%s has a key that Helm read as %s; put a key such as y, n, on or off in quotes" (first $) $key) -}}
  {{- end -}}
  {{- if kindIs "map" $value }}{{ include "threadmill.checkKeys" (list (print (first $) "." $key) $value) }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The hosts are the Service's name, in each form that a pod's resolver completes, and the Ingress's. */}}
{{- define "threadmill.addHttp" -}}
{{- $_ := set .config "http_listen" ":8080" -}}
{{- $name := include "threadmill.name" . -}}
{{- $qualified := print $name "." .Release.Namespace -}}
{{- $full := print $qualified ".svc." (.Values.clusterDomain | default "cluster.local") -}}
{{- $hosts := list $name $qualified (print $qualified ".svc") $full (print $full ".") -}}
{{- if (.Values.ingress).enabled -}}
  {{- $hosts = append $hosts (required "ingress.enabled needs ingress.host" .Values.ingress.host) -}}
{{- end -}}
{{- $_ := set .config "http_hosts" (concat (.config.http_hosts | default list) $hosts) -}}
{{- end -}}

{{- define "threadmill.addAccess" -}}
{{- if .Values.tls.secretName -}}
  {{- $_ := set .config "tls" (dict "cert_file" "/etc/threadmill/tls/tls.crt" "key_file" "/etc/threadmill/tls/tls.key") -}}
{{- end -}}
{{- if .Values.tls.clientCaSecretName -}}
  {{- $_ := required "tls.clientCaSecretName needs TLS; set tls.secretName too" .Values.tls.secretName -}}
  {{- $_ := set .config.tls "client_ca_file" "/etc/threadmill/client-ca/ca.crt" -}}
{{- end -}}
{{- if .Values.auth.enabled -}}
  {{- $_ := set .config "auth" (dict "token_file" "/etc/threadmill/tokens/token") -}}
  {{- if .Values.auth.adminToken -}}
    {{- $_ := set .config.auth "admin_token_file" "/etc/threadmill/tokens/admin-token" -}}
  {{- end -}}
  {{- if .Values.auth.viewerToken -}}
    {{- $_ := set .config.auth "viewer_token_file" "/etc/threadmill/tokens/viewer-token" -}}
  {{- end -}}
{{- else if not .Values.tls.clientCaSecretName -}}
  {{- $_ := set .config "auth" "none" -}}
{{- end -}}
{{- end -}}

{{/* A third of the volume is for running tasks, a third for retained outputs, and a third for the input_file and output_file of commands. */}}
{{- define "threadmill.addSpool" -}}
{{- $_ := set .config "spool_dir" "/var/spool/threadmill" -}}
{{- $volume := include "threadmill.bytes" (list "spoolSize" (.Values.spoolSize | default "12Gi")) | int64 -}}
{{- if kindIs "invalid" .config.limits.spool_size -}}
  {{- $_ := set .config.limits "spool_size" (printf "%dB" (div $volume 3)) -}}
{{- else if gt (include "threadmill.bytes" (list "config.limits.spool_size" .config.limits.spool_size) | int64) (div $volume 2) -}}
  {{- fail "config.limits.spool_size is above half of spoolSize, and retained outputs take as much again; lower it or raise that" -}}
{{- end -}}
{{- end -}}

{{- define "threadmill.addDatabase" -}}
{{- if (.config.postgres).url -}}
  {{- fail "config.postgres.url would be stored in a ConfigMap; put it in a Secret, and name that in postgres.secretName" -}}
{{- end -}}
{{- if .Values.postgres.secretName -}}
  {{- $_ := set .config "postgres" (merge (dict "url" (dict "env" "DATABASE_URL")) (.config.postgres | default dict)) -}}
  {{- if not (include "threadmill.hasVolume" .) }}{{ include "threadmill.sharePools" . }}{{ end -}}
{{- else -}}
  {{- $_ := unset .config "postgres" -}}
  {{- range $name, $pool := .config.pools -}}
    {{- if and (include "threadmill.isTrue" $pool.durable) (not (include "threadmill.hasVolume" $)) -}}
      {{- fail (printf "config.pools.%s is durable, which needs a database or a volume; set postgres.secretName, or run one replica with persistence" $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Without a volume, a local pool's tasks would end with the pod. */}}
{{- define "threadmill.sharePools" -}}
{{- range $name, $pool := .config.pools -}}
  {{- if kindIs "invalid" $pool.durable -}}
    {{- if or (ne ($pool.rejection | default "abort" | toString | lower) "abort") (eq (toString $pool.queue_capacity) "0") -}}
      {{- fail (printf "config.pools.%s would be in PostgreSQL, which needs rejection: abort and a queue_capacity above 0; set those, or durable: false to keep its tasks in memory" $name) -}}
    {{- end -}}
    {{- $_ := set $pool "durable" true -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
In a pod with no CPU limit, the server's own default would be a thread for each CPU of the node.
A remote app's pool is left alone: its size is the number of workers that connect.
*/}}
{{- define "threadmill.sizePools" -}}
{{- $pools := .config.pools -}}
{{- $remote := include "threadmill.remotePools" . | fromYaml | values -}}
{{- range $name := append (keys $pools) "default" -}}
  {{- $pool := get $pools $name | default dict -}}
  {{- if and (kindIs "invalid" $pool.core_size) (not (has $name $remote)) -}}
    {{- $cpus := include "threadmill.cpus" $ -}}
    {{- $_ := set $pool "core_size" (min $cpus ($pool.max_size | default $cpus)) -}}
  {{- end -}}
  {{- $_ := set $pools $name $pool -}}
{{- end -}}
{{- end -}}

{{/* Keeps the server within half of the memory. A task's record is allowed 1 KiB. */}}
{{- define "threadmill.fitServer" -}}
{{- $sixteenth := div .memory 16 -}}
{{- $message := div .memory 64 | min 67108864 -}}
{{- $defaults := dict
    "limits" (dict "pending_size" (mul 4 $sixteenth) "pending_count" (div $sixteenth 1024 | min 1000000) "payload_size" $message "output_size" $message)
    "retention" (dict "size" $sixteenth "count" (div $sixteenth 1024 | min 100000) "request_id_count" (div $sixteenth 1024 | min 1000000)) -}}
{{- range $section, $values := $defaults -}}
  {{- range $key, $value := $values -}}
    {{- if kindIs "invalid" (index $.config $section $key) -}}
      {{- $_ := set (get $.config $section) $key $value -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $held := add
    (include "threadmill.bytes" (list "config.limits.pending_size" .config.limits.pending_size))
    (include "threadmill.bytes" (list "config.retention.size" .config.retention.size))
    (mul 1024 (add .config.limits.pending_count .config.retention.count)) -}}
{{- if ge $held .memory -}}
  {{- fail (printf "config.limits and config.retention let the server hold %dMiB, but resources.limits.memory is %dMiB; lower them or raise it" (div $held 1048576) (div .memory 1048576)) -}}
{{- end -}}
{{- end -}}

{{/* Shares the other half equally among the threads that may run a process. */}}
{{- define "threadmill.fitHandlers" -}}
{{- $threadsOf := dict -}}
{{- $unlimited := dict -}}
{{- range $section := list "apps" "handlers" }}{{ range $key, $handler := get $.config $section | default dict -}}
  {{- $name := printf "%s.%s" $section $key -}}
  {{- if or ($handler).command ($handler).worker -}}
    {{- $poolName := $handler.pool | default "default" | toString -}}
    {{- $pool := get $.config.pools $poolName | required (printf "config.%s.pool is %s, which is not in config.pools" $name $poolName) -}}
    {{- $threads := max 1 $pool.core_size $pool.max_size -}}
    {{- if regexMatch "(?i)caller[-_]runs" (toString $pool.rejection) -}}
      {{- $threads = add $threads ($pool.caller_runs_limit | default 64) -}}
    {{- end -}}
    {{- $_ := set $threadsOf $poolName $threads -}}
    {{- if not $handler.memory_limit }}{{ $_ := set $unlimited $name $handler }}{{ end -}}
  {{- end -}}
{{- end }}{{ end -}}
{{- $threads := 0 -}}
{{- range $threadsOf }}{{ $threads = add $threads . }}{{ end -}}
{{- range $name, $handler := $unlimited -}}
  {{- $mebibytes := div $.memory (mul 2 $threads 1048576) -}}
  {{- if lt $mebibytes 16 -}}
    {{- fail (printf "config.%s would get %dMiB, as %d threads share half of resources.limits.memory; raise that, shrink the pools or their caller_runs_limit, or give the handler a memory_limit" $name $mebibytes $threads) -}}
  {{- end -}}
  {{- $_ := set $handler "memory_limit" (include "threadmill.memoryLimit" (list $name $handler $mebibytes)) -}}
{{- end -}}
{{- end -}}

{{/*
(list NAME HANDLER SHARE): the memory_limit of a handler whose share is that many MiB. The limit counts
memory that is mapped and never touched, so a runtime needs far more of it than it uses: Python maps
8 MiB for each thread, and current Node.js 512 MiB for compiled code.
*/}}
{{- define "threadmill.memoryLimit" -}}
{{- $handler := index . 1 -}}
{{- $mebibytes := max (last .) 256 -}}
{{- with $handler.max_memory -}}
  {{- /* The server refuses a memory_limit that is not above it. */ -}}
  {{- $bytes := include "threadmill.bytes" (list (printf "config.%s.max_memory" (first $)) .) -}}
  {{- $mebibytes = max $mebibytes (div (mul 2 $bytes) 1048576) -}}
{{- end -}}
{{- if regexMatch `^\[?(\S*/)?(node|npm|npx|threadmill-worker)( |]|$)` (or $handler.command $handler.worker | toString) -}}
  {{- $mebibytes = add $mebibytes 512 -}}
{{- end -}}
{{- printf "%dMiB" $mebibytes -}}
{{- end -}}

{{/* A digest of the settings that a running server cannot change, and the pod does not already show. */}}
{{- define "threadmill.restartDigest" -}}
{{- $fixed := pick . "max_connection_age" "max_connection_age_grace" "postgres" "tracing" -}}
{{- $usualOrder := ternary "fair" "fifo" (and (kindIs "map" .auth) (hasKey .auth "clients")) -}}
{{- range $name, $pool := .pools -}}
  {{- $order := $pool.queue_order | default $usualOrder | toString | lower -}}
  {{- if ne $order "fifo" }}{{ $_ := set $fixed (print $name ".queue_order") $order }}{{ end -}}
  {{- if include "threadmill.isTrue" $pool.durable }}{{ $_ := set $fixed (print $name ".durable") true }}{{ end -}}
{{- end -}}
{{- range $name, $app := .apps -}}
  {{- if include "threadmill.isTrue" ($app).remote }}{{ $_ := set $fixed (print ($app.pool | default "default") ".remote") $name }}{{ end -}}
{{- end -}}
{{- toJson $fixed | sha256sum -}}
{{- end -}}

{{/*
The grace period starts before preStop. After drain_timeout the server stops what still runs, which
may take a program's kill_grace (an HTTP call is cut at once), and gives clients 5 seconds to read their replies. 5 more are spare.
*/}}
{{- define "threadmill.gracePeriod" -}}
{{- $kill := 2 -}}
{{- range $section := list "apps" "handlers" }}{{ range $name, $handler := get $.Values.config $section | default dict -}}
  {{- with and (not ($handler).http) ($handler).kill_grace -}}
    {{- $kill = include "threadmill.seconds" (list (printf "config.%s.%s.kill_grace" $section $name) .) | max $kill -}}
  {{- end -}}
{{- end }}{{ end -}}
{{- add .Values.preStopSeconds (include "threadmill.seconds" (list "config.drain_timeout" .Values.config.drain_timeout)) $kill 10 -}}
{{- end -}}
