# docs/kubernetes.md explains these. values.schema.json refuses any other key.

# How many workers may run at once, over all jobs.
slots: 8

imagePullSecrets: []

# What the coordinator and every worker mount, at the same paths. Several machines write to it at
# once, so a claim must be ReadWriteMany.
storage:
  volumes:
    - name: shared
      persistentVolumeClaim: {claimName: vtrain-shared}
  mounts:
    - {name: shared, mountPath: /shared}
  # Jobs write only below these; {user} stands for a job's owner.
  roots: ["/shared/runs/{user}"]
  readRoots: [/shared/datasets]
  # For dataset indexes and hf:// models.
  cache: /shared/cache

# It meets the `restricted` Pod Security level. The user must be able to write to the roots.
# fsGroup is for the coordinator's state. Workers get it as a supplemental group.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

coordinator:
  # With the CPU worker's image here, a job's model and data are checked when it is submitted.
  image: {repository: vtrain-coordinator, tag: "", pullPolicy: IfNotPresent}
  port: 7070
  metricsPort: 9100
  # The HOST:PORT that workers call. By default it is the Service's. The chart's certificate names it.
  advertise: ""
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  # The database of jobs. It needs a block device, not a network file system.
  state: {size: 10Gi, storageClass: ""}
  extraArgs: []
  env: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

workers:
  image: {repository: vtrain-worker-cuda, tag: "", pullPolicy: IfNotPresent}
  # Each worker gets one of these. Leave it empty to train on CPUs.
  gpuResource: nvidia.com/gpu
  # The most workers in a pod: the GPUs of one machine.
  perPod: 8
  # cpu and memory are those of one worker. Any other, such as an RDMA device, is for the whole pod.
  # limits.memory is the request, unless you set it.
  resources:
    requests: {cpu: 8, memory: 32Gi}
  # The size of /dev/shm. What is in it counts as the pod's memory.
  sharedMemory: 16Gi
  # After an eviction, this must cover one step and one checkpoint.
  graceSeconds: 600
  # A job whose pods do not all run by then gives them up, and queues again.
  placementSeconds: 900
  # The Kueue LocalQueue that admits each Job.
  kueueQueue: ""
  env:
    - {name: NCCL_SOCKET_IFNAME, value: eth0}
    - {name: NCCL_DEBUG, value: WARN}
  envFrom: []
  volumes: []
  mounts: []
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Any other key of a PodSpec, such as runtimeClassName or priorityClassName.
  podSpec: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt. Without it, the chart makes an authority of its own.
  existingSecret: ""
  # More names and addresses for the certificate that the chart makes.
  names: []
  addresses: []

auth:
  # A Secret whose key `tokens` is a token file. Without it, the chart makes an admin's token.
  existingSecret: ""
  # More lines for the chart's token file, as `vt-server token add` writes them.
  tokens: []

service:
  type: ClusterIP
  annotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers. With none, anyone may connect, and calls still need a token.
  clients: []
  # Metrics need no token. By default, any pod may read them.
  scrapers:
    - namespaceSelector: {}

monitoring:
  # The first two need the Prometheus Operator.
  serviceMonitor: {enabled: false, interval: 15s, labels: {}}
  prometheusRule: {enabled: false, labels: {}}
  # ConfigMaps for Grafana's sidecar.
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}
