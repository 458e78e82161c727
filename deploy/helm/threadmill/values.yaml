# Built from deploy/Dockerfile, with your handlers' programs added.
image:
  repository: threadmill
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# By default 1, or 2 with `postgres`. Not used while autoscaling is on.
replicas: null

# A volume for the server's data_dir, so that the tasks of local pools outlive the pod. Only one
# replica can have it. Without it, those tasks are in memory.
persistence:
  # By default it is on unless there is `postgres`, autoscaling or more than one replica.
  enabled: null
  size: 10Gi
  storageClassName: ""
  # A claim of your own, of at least that size, in place of the chart's.
  existingClaim: ""

# The server's configuration file. The chart adds the addresses, data_dir, tls, auth and
# postgres.url, and fits whatever you leave out of limits, retention and the pools' sizes to
# `resources`. Running pods pick up a change; one that needs a restart replaces them.
# Quote text that Helm would read as something else, such as y, n, off, 1.10 or 0755.
config:
  drain_timeout: 25s
  # Clients reconnect this often, and so find new replicas.
  max_connection_age: 5m
  pools: {}
  handlers: {}

# With no CPU request or limit, the pod requests 2. With no memory limit, it is limited to its
# request, or else to 2Gi. Kubernetes requests as much as the limit, unless told otherwise.
resources:
  requests: {}
  limits: {}

# Shares half of the memory among the threads that run commands and workers, as the memory_limit
# of each handler that has none. No such limit is below 256MiB, so that a runtime can start.
# One process that passes the pod's limit kills the whole container.
limitHandlerMemory: true

# The two temporary folders. A pod that writes more is evicted. The first is /tmp. The second holds the
# large payloads and outputs of Run, and the folders of its commands.
scratchSize: 1Gi
spoolSize: 12Gi

auth:
  enabled: true
  # A Secret with the keys `token` and `admin-token`. Without one, the chart makes its own and
  # keeps it across upgrades. Name one if you deploy through `helm template`, as Argo CD does:
  # that cannot see the cluster, and would make new tokens each time.
  secretName: ""
  # Whether changing pools, workers or many tasks needs `admin-token`.
  adminToken: true
  # Whether there is also a `viewer-token`, which may only read.
  viewerToken: false

# The HTTP API and the console, on port 8080.
http:
  enabled: false
# The cluster's DNS domain, which ends the Service's full name in http_hosts.
clusterDomain: cluster.local

# To that port, which it turns on.
ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  # A Secret with the host's certificate.
  tlsSecretName: ""

tls:
  # A Secret with `tls.crt` and `tls.key`. Turns TLS on.
  secretName: ""
  # A Secret with `ca.crt`. Clients must then show a certificate that it signed.
  clientCaSecretName: ""

# For pools with `durable: true` that replicas share: a Secret that holds the database's URL.
postgres:
  secretName: ""
  secretKey: url

# How long a pod goes on serving after it has left the Service, before it drains.
preStopSeconds: 10
# How long a new pod serves before an old one goes, so that clients can find it in DNS.
minReadySeconds: 30

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Each list holds NetworkPolicy peers. An empty one admits nobody to that port.
networkPolicy:
  enabled: false
  clients:
    - podSelector: {}  # Every pod in this namespace.
  scrapers:
    - namespaceSelector: {}  # Every pod in the cluster.

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# The label matchers by which alerts and autoscaling find this release's series. Empty is what
# the ServiceMonitor gives them: namespace="NAMESPACE",job="NAME".
metricsSelector: ""

# A ConfigMap for Grafana's dashboard sidecar. One serves all releases.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Needs KEDA.
autoscaling:
  enabled: false
  prometheusUrl: ""
  # If Prometheus needs credentials: your TriggerAuthentication, as {name: NAME}, and more settings
  # for KEDA's Prometheus trigger, such as {authModes: bearer}.
  authenticationRef: {}
  triggerMetadata: {}
  minReplicas: 2
  maxReplicas: 10
  # The queued plus running tasks to aim for, for each thread of the busiest pool's max_size.
  tasksPerThread: 0.8
  # Passed to the HorizontalPodAutoscaler.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}

# Passed to the pod as they are. A handler sees a variable only through its pass_env or env.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
serviceAccountName: ""
automountServiceAccountToken: false
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
