{{- if include "threadmill.remotePools" . | fromYaml }}
# Workers must reach a restarted single server within the lease. The headless Service would hide the new pod
# until it is ready and the DNS caches have expired. This one has a fixed address, and does not wait for readiness.
# It stays after a change to several replicas, so that workers which were given its name can still finish.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "threadmill.nameWith" (list . "workers") }}
  {{- include "threadmill.metadata" . | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector:
    {{- include "threadmill.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
{{- end }}
