{{/* What the server's and the workers' pods share. */}}

{{/* The least that the restricted Pod Security profile asks of a container, and a read-only root. */}}
{{- define "threadmill.containerSecurity" -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- mergeOverwrite $restricted (.securityContext | default dict) | toYaml -}}
{{- end -}}

{{/*
The fields of a pod's spec that come straight from the server's or a worker's values. A sidecar is an init
container that keeps running, because Kubernetes stops such a one only after the main container has drained.
*/}}
{{- define "threadmill.podFields" -}}
automountServiceAccountToken: {{ .automountServiceAccountToken }}
enableServiceLinks: false
securityContext:
  {{- toYaml .podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- with get $ $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- $sidecars := deepCopy (.sidecars | default list) }}
{{- range $sidecars }}{{ $_ := set . "restartPolicy" "Always" }}{{ end }}
{{- with concat $sidecars (.initContainers | default list) }}
initContainers:
  {{- range . }}
  - securityContext:
      {{- include "threadmill.containerSecurity" . | nindent 6 }}
    {{- omit . "securityContext" | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* (list $ NAME): the replicas that an autoscaler gave that Deployment. An upgrade that took the field away would set it to 1. */}}
{{- define "threadmill.keptReplicas" -}}
{{- with lookup "apps/v1" "Deployment" (first .).Release.Namespace (last .) -}}
replicas: {{ int .spec.replicas }}
{{- end -}}
{{- end -}}
