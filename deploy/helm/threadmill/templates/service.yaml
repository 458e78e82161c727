apiVersion: v1
kind: Service
metadata:
  name: {{ include "threadmill.name" . }}
  {{- include "threadmill.metadata" . | nindent 2 }}
spec:
  # Headless: a cluster IP balances connections, and a gRPC client makes only one.
  clusterIP: None
  selector:
    {{- include "threadmill.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
    {{- if include "threadmill.servesHttp" . }}
    - {name: http, port: 8080, targetPort: http}
    {{- end }}
