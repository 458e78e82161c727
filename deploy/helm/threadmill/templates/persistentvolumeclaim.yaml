{{- if and (include "threadmill.hasVolume" .) (not (.Values.persistence).existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "threadmill.name" . }}
  {{- include "threadmill.metadata" . | nindent 2 }}
  annotations:
    # It may hold tasks that were acknowledged and have not run.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with (.Values.persistence).storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ include "threadmill.volumeSize" . }}
{{- end }}
