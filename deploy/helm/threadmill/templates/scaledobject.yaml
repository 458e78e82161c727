{{- with .Values.autoscaling }}
{{- if .enabled }}
{{- $query := include "threadmill.serverLoad" (printf "{%s}" (include "threadmill.series" $)) }}
{{- include "threadmill.scaledObject" (dict "root" $ "name" (include "threadmill.name" $) "key" "autoscaling" "scaling" . "query" $query "threshold" .tasksPerThread) }}
{{- end }}
{{- end }}
