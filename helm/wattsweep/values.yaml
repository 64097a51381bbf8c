image:
  # No image is published: build the Dockerfile, and push it where your nodes can pull it.
  repository: wattsweep
  # A tag, or a digest as in sha256:0f1e... The chart's appVersion if empty.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
  # Secrets for a private registry, as in [{name: my-registry}].
  pullSecrets: []

# How the monitor and the restorer get the driver under NVIDIA's GPU Operator: cdi (by the runtime
# class "nvidia"), nri (by an annotation) or none. auto reads the Operator's ClusterPolicy, unless
# runtimeClassName is set. `helm template` and Argo CD cannot read it, so with them choose.
gpuOperator: auto
# For the pods that see GPUs. Without the Operator, "nvidia" where that is not the default runtime.
runtimeClassName: ""
# Where each node keeps its journals. Every wattsweep on a node must use the same folder.
journalHostPath: /var/lib/wattsweep
# The folder of the kubelet's pod resources socket, for monitor.owners and govern.
podResourcesHostPath: /var/lib/kubelet/pod-resources
# Added to every pod.
podAnnotations: {}

# A read-only exporter on every GPU node. It requests no GPU, and runs without root.
monitor:
  # False leaves it out.
  enabled: true
  # Serve simulated GPUs, such as a100x4, on any node.
  simulate: ""
  # Also serve each pod's energy. It then runs as root with no capability, to ask the kubelet.
  owners: false
  # Also serve the host's power. It then runs as that root too, and mounts /sys read-only.
  hostPower: false
  # Replaces the rule that picks nodes by the labels of NVIDIA's GPU Operator or of NFD.
  nodeSelector: {}
  # GPU nodes often have this taint.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  # Requests and limits.
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}

# A Ray head, and agents that hold their GPUs for as long as this is enabled.
cluster:
  # True starts them.
  enabled: false
  # A RayCluster in place of two Deployments. It needs the KubeRay operator, 1.6 or later.
  kuberay: false
  # A Secret of yours with the key auth_token. Set it if you deploy by `helm template` or Argo CD.
  existingSecret: ""

head:
  # Where it may run. It needs no GPU.
  nodeSelector: {}
  # Taints that it accepts.
  tolerations: []
  # Requests and limits.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}

agents:
  # How many nodes take part. Each gets one pod.
  nodes: 1
  # GPUs that each pod requests. 0 is for plans that simulate.
  gpusPerNode: 1
  # The device plug-in's name for a whole GPU.
  gpuResource: nvidia.com/gpu
  # Root with SYS_ADMIN. If false, agents are unprivileged, and a plan needs `observe: true`.
  setClocks: true
  # The uid that runs workloads. It is never root.
  runAs: 10001
  # Where commands run, unless the plan says.
  workdir: /tmp
  # The text of a site.toml, which declares the clock locks that your nodes normally have.
  siteConfig: ""
  # More variables, as a container's env. A command gets only those of the plan's `env`.
  env: []
  # More volumes, such as a workload's data.
  volumes: []
  # Where those are mounted.
  volumeMounts: []
  # The most shared memory that Ray and the workloads may use. It counts towards the memory limit.
  sharedMemory: 2Gi
  # Time to put the GPUs back before the pod is killed.
  terminationGracePeriodSeconds: 90
  # A high priority keeps a sweep from being preempted.
  priorityClassName: ""
  # Where they may run.
  nodeSelector: {}
  # GPU nodes often have this taint.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  # Besides the GPUs. A CPU limit would throttle the sampler and the workload, so there is none.
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 16Gi}

# Puts back the GPUs of an agent pod that was killed outright and did not return to its node.
# It is root with SYS_ADMIN, and sees every GPU, on each node that agents may use.
restorer:
  # True starts it.
  enabled: false
  # How often it looks for a journal.
  periodSeconds: 30
  # Requests and limits.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}

# Lets pods that mount journalHostPath set their own GPUs without privilege, if [access] in
# agents.siteConfig admits their user. It is root with SYS_ADMIN and hostPID, and sees every GPU, on
# each node that agents may use. It also does the restorer's work.
daemon:
  # True starts it.
  enabled: false
  # The namespaces whose pods get the profiles of agents.siteConfig, and go into the ledger. They
  # must exist. The daemon gets a Role in each, with which it can read a pod whose name it knows.
  profileNamespaces: []
  # Requests and limits. Each GPU that is being changed takes a process of its own.
  resources:
    requests: {cpu: 10m, memory: 80Mi}
    limits: {memory: 1Gi}

# A Job that runs one plan on the cluster, and resumes it if it is cut short.
sweep:
  # True starts it. It needs cluster.enabled.
  enabled: false
  # The run folder is this name and a hash of plan, files and env. Change it to measure again.
  name: sweep
  # As in a plan file, such as {workloads: [gemm], core: "600:max:12"}.
  plan: {}
  # Workload files that the plan names: the text of each, by its file name.
  files: {}
  # More variables, as a container's env. The plan's `env` can pass them on to its command.
  env: []
  # Start once this many agents have joined. 0 waits for all.
  minNodes: 0
  # How often a failed Job resumes. Evictions do not count.
  retries: 4
  # Where it may run. It needs no GPU.
  nodeSelector: {}
  # Taints that it accepts.
  tolerations: []
  # Requests and limits.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}

# An inference server of yours, with `wattsweep govern` beside it as root with SYS_ADMIN.
govern:
  # True starts them, behind a Service.
  enabled: false
  # The server's container, as in a pod: image, args, resources with whole GPUs, probes and so on.
  server: {}
  # Where the server takes requests and serves /metrics.
  port: 8000
  # Latency targets, such as ["ttft:p99=1s", "itl:p90=200ms"].
  slo: []
  # More flags for `govern`, such as [--holdout=5%].
  args: []
  # How many such pods.
  replicas: 1
  # Volumes for the server, such as its model.
  volumes: []
  # Where they may run.
  nodeSelector: {}
  # GPU nodes often have this taint.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  # Requests and limits of the `govern` container.
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}

# The volume for run folders. Uninstalling keeps it.
results:
  # A PersistentVolumeClaim of yours, in place of a new one.
  existingClaim: ""
  # Of a new claim.
  size: 10Gi
  # The cluster's default if empty.
  storageClassName: ""

networkPolicy:
  # Only this release's pods may reach Ray, and only metricsFrom may reach the metrics ports.
  enabled: true
  # A NetworkPolicy's `from`. The default is every pod in the cluster, and [] is nobody.
  metricsFrom:
    - namespaceSelector: {}

prometheus:
  # A PodMonitor. It needs the Prometheus operator.
  podMonitor: false
  # How often that has each pod scraped.
  interval: 15s
  # The alerts as a PrometheusRule. It needs the Prometheus operator.
  prometheusRule: false
  # The alerts as a ConfigMap, for a Prometheus without the operator.
  rulesConfigMap: false
  # Labels by which your Prometheus selects these, such as {release: kube-prometheus-stack}.
  labels: {}

grafana:
  # A ConfigMap for each dashboard.
  dashboards: false
  # Labels by which Grafana's sidecar finds them.
  labels:
    grafana_dashboard: "1"
