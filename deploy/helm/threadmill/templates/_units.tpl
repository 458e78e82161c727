{{/* (list KEY SIZE): a size, as Kubernetes or the server writes it, in bytes. */}}
{{- define "threadmill.bytes" -}}
{{- $text := last . | toJson | trimAll "\"" | lower | nospace -}}
{{- if not (regexMatch `^\d+(\.\d+)?([kmgt]i?)?b?$` $text) -}}
  {{- fail (printf "%s is %s; write a size such as 64MiB" (first .) (toJson (last .))) -}}
{{- end -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 0x400 "mi" 0x100000 "gi" 0x40000000 "ti" 0x10000000000 -}}
{{- mulf (regexFind `[\d.]+` $text) (get $units (regexFind "[kmgt]i?" $text)) | int64 -}}
{{- end -}}

{{/* (list KEY DURATION): a duration, as the server writes it, in seconds, rounded up. */}}
{{- define "threadmill.seconds" -}}
{{- $text := last . | toString | lower | nospace -}}
{{- $part := `(\d+\.?\d*|\.\d+)(d|h|ms|m|s|us|ns)` -}}
{{- if not (regexMatch (printf "^(%s)+$" $part) $text) -}}
  {{- fail (printf "%s is %s; write a duration with units, such as 30s or 1m30s" (first .) (toJson (last .))) -}}
{{- end -}}
{{- $units := dict "d" 86400 "h" 3600 "m" 60 "s" 1 "ms" 1e-3 "us" 1e-6 "ns" 1e-9 -}}
{{- $total := 0 -}}
{{- range regexFindAll $part $text -1 -}}
  {{- $total = addf $total (mulf (regexFind `[\d.]+` .) (get $units (regexFind "[a-z]+" .))) -}}
{{- end -}}
{{- ceil $total | int64 -}}
{{- end -}}

{{/* .Values.resources, completed. As plain defaults, these could put a request above its limit. */}}
{{- define "threadmill.resources" -}}
{{- $resources := deepCopy .Values.resources -}}
{{- $requests := $resources.requests | default dict -}}
{{- $limits := $resources.limits | default dict -}}
{{- if not (or $limits.cpu (hasKey $requests "cpu")) }}{{ $_ := set $requests "cpu" 2 }}{{ end -}}
{{- $_ := set $limits "memory" ($limits.memory | default $requests.memory | default "2Gi") -}}
{{- toYaml (merge (dict "requests" $requests "limits" $limits) $resources) -}}
{{- end -}}

{{/* The pod's CPU limit, or else its request, rounded up. */}}
{{- define "threadmill.cpus" -}}
{{- $resources := include "threadmill.resources" . | fromYaml -}}
{{- $cpu := $resources.limits.cpu | default $resources.requests.cpu | default 1 | toString -}}
{{- divf (trimSuffix "m" $cpu) (hasSuffix "m" $cpu | ternary 1000 1) | ceil | int64 | max 1 -}}
{{- end -}}

{{/* Not empty if the server would take this value for true. */}}
{{- define "threadmill.isTrue" -}}
{{- if has (toString . | trim | lower) (list "true" "yes" "on") }}true{{ end -}}
{{- end -}}
