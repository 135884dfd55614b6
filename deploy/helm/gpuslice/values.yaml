# docs/helm.md explains these at more length.

# Built from the Containerfile. It is the server's, the helper pods', and jobs' default.
image:
  repository: ""  # required
  tag: ""         # default: the chart's appVersion
  digest: ""      # sha256:..., in place of the tag
  # Names of Secrets, which must be in each of the namespaces.
  pullSecrets: []

# Fine-tuning targets and GPU configs by name, with the fields of docs/configs.md.
#   targets:
#     meta/llama-8b: {num_parameters: 8e9, precision: bf16-mixed}
#   configs:
#     small: {resources: {gpu: 0.25, cpu: 2, memory: 8Gi}}
targets: {}
configs: {}

jobs:
  # Users can mount any Secret or claim that is there. Default: RELEASE-jobs
  namespace: ""
  # For projects that are to have their own, as {PROJECT: NAMESPACE}.
  projectNamespaces: {}
  # The Pod Security level of these namespaces.
  podSecurity: baseline
  defaultImage: ""
  # Only nodes with these labels are used.
  nodeSelector: {}
  tolerations: []
  # What every job's pod starts from. The job's container is called main.
  podTemplate: {}
  # Folders of the nodes that --volume may name, as /data or /models:ro.
  hostPaths: []
  # Nodes that an autoscaler makes on demand.
  #   - {name: h100, labels: {pool: h100}, max_nodes: 4, cpu: 96, memory: 1000Gi, gpu: "H100:8"}
  autoscaledPools: []
  # Default: nvidia, if there is a RuntimeClass of that name.
  runtimeClass: ""
  # Put before each UUID in a fraction's NVIDIA_VISIBLE_DEVICES.
  devicePrefix: ""
  # How long a node may be down before its jobs count as lost. Default: 1m
  nodePatience: ""

# Wardens, which need hostPID, and the pods that reserve shared GPUs.
helpers:
  namespace: ""  # default: RELEASE-helpers

# Makes and labels those of the namespaces above that do not exist.
createNamespaces: true

server:
  # How pods reach it. Default: https://RELEASE.NAMESPACE.svc:PORT
  url: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  env: []
  # Where the platform chooses the user, set the three numbers to null.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  # The life of each service-account token. The kubelet renews it.
  tokenSeconds: 3600

# Workloads, users' tokens, logs and pipelines' blobs. It is SQLite, so not on NFS.
store:
  size: 50Gi
  storageClass: ""  # default: the cluster's
  existingClaim: ""

service:
  type: ClusterIP
  port: 443
  nodePort: null
  clusterIP: ""
  annotations: {}
  loadBalancerSourceRanges: []

tls:
  # Names and addresses for the generated certificate, besides the Service's and localhost.
  hosts: []
  # A Secret with tls.crt and tls.key, in place of a generated one.
  existingSecret: ""
  # Its key with the CA's certificate. Empty, if jobs' images trust the certificate as it is.
  caKey: ca.crt
