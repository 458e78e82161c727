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
  # A Secret with the keys `token`, `admin-token` and, if an app is remote, `worker-token`. Without
  # one, the chart makes its own and keeps it across upgrades. Name one if you deploy through
  # `helm template`, as Argo CD does: that cannot see the cluster, and would make new tokens each time.
  secretName: ""
  # Whether changing pools, workers or many tasks needs `admin-token`.
  adminToken: true
  # Whether there is also a `viewer-token`, which may only read.
  viewerToken: false
  # Named clients, which cannot see each other's tasks. Each may have `handlers`, `show_logs`, `share`
  # and `max_connections`. Its tokens are the key of its name in the Secret `clientsSecretName`, and
  # running pods then reload it. Or give it a `secretName` of its own, with the key `token` or
  # `secretKey`; adding such a Secret replaces the pods.
  #   clients:
  #     acme: {handlers: [thumbnail]}
  #     globex: {secretName: globex-tokens, share: 40%}
  clients: {}
  clientsSecretName: ""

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

# A Secret that holds the database's URL. Replicas then share every pool that does not have
# `durable: false`. With `persistence` on, only pools with `durable: true` use the database.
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

# Each list holds NetworkPolicy peers. An empty one admits nobody to that port. The pods of
# `workers` are always admitted to the gRPC port; list any other remote workers as clients.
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

# Of the server. Needs KEDA. The three settings for Prometheus also serve the workers' autoscaling.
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

# Containers for the server's pod. Sidecars start first, and stop only after the server has drained.
# Each gets the server's restricted securityContext, which its own overrides key by key.
sidecars: []
initContainers: []

# Passed to the server's pod as they are. A handler sees a variable only through its pass_env or env.
env: []
envFrom: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
podSecurityContext: &restricted
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
serviceAccountName: ""
automountServiceAccountToken: false
priorityClassName: ""
runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []

# A Deployment of remote workers for each app that is named here, which must have `remote: true` in
# config.apps. An entry has the keys of workerDefaults, and needs `image` and `command`.
workers: {}

# What an entry of `workers` leaves out. Maps are merged, and lists are replaced. Workers take none of
# the server's values, such as its env or imagePullSecrets.
workerDefaults:
  image:
    repository: ""
    tag: ""
    pullPolicy: IfNotPresent
  # Such as [python3, -m, threadmill.worker, "model:app"]. The chart adds --connect, --app and the
  # next two settings, at the end or before a `--`.
  command: []
  # The workers in each pod, and the tasks that each runs at once: by default, what the app declares.
  processes: 1
  concurrency: null
  # Not used while autoscaling is on.
  replicas: 1
  # Needs KEDA, and autoscaling.prometheusUrl above.
  autoscaling:
    enabled: false
    minReplicas: 0
    maxReplicas: 10
    # The queued plus running tasks to aim for in each pod. By default, processes times concurrency.
    tasksPerPod: null
    # In seconds: how often KEDA looks for a first task, and how long the last pod outlives the last task.
    pollingInterval: 15
    cooldownPeriod: 300
    # Passed to the HorizontalPodAutoscaler.
    behavior: {}
  # How long a stopping pod may finish its tasks. By default it is worked out from the app's timeouts.
  terminationGracePeriodSeconds: null
  # Keep it above the time that the app takes to load, so that a rollout stops at a pod that cannot.
  minReadySeconds: 30
  # Used only if the server has TLS.
  tls:
    # A Secret whose `ca.crt` signed the server's certificate. By default tls.secretName, of which
    # workers can read only that key.
    caSecretName: ""
    # A Secret with the workers' `tls.crt` and `tls.key`, for mutual TLS.
    certSecretName: ""
    # A name in the server's certificate. By default NAME.NAMESPACE.svc, which clients use.
    serverName: ""
  # /tmp, which holds large payloads and outputs, and is also HOME. A pod that writes more is evicted.
  scratchSize: 4Gi
  # Has the pod's first process reap what a task leaves behind. The containers then see each other's
  # processes and files, so turn it off if a sidecar has secrets of its own.
  shareProcessNamespace: true
  # Overrides, key by key, a restricted securityContext with a read-only root.
  securityContext: {}
  # As for the server.
  sidecars: []
  initContainers: []
  # Passed to the Deployment and its pods as they are.
  strategy: {}
  resources: {}
  imagePullSecrets: []
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: *restricted
  serviceAccountName: ""
  automountServiceAccountToken: false
  priorityClassName: ""
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
