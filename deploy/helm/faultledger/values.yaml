# See docs/deploy.md. Each part's `args` are added to its command, and its `env` is as in a container.

registry: "" # where the images `faultledger` and `faultledger-agent` are, such as registry.example.com/sre
tag: "" # default: the chart's appVersion
imagePullSecrets: [] # names of Secrets, which must be in both namespaces
storageClass: "" # for the pager's state and the trial's Postgres. Default: the cluster's.
nodeSelector: {} # for all but the agents
tolerations: []

servers:
  # Your Secret with FAULTLEDGER_DATABASE_URL and FAULTLEDGER_REDIS_URL. Its keys are files too, in
  # /etc/faultledger/servers, for a URL's sslrootcert or ssl_ca_certs.
  secret: faultledger
  # In its place, run one Postgres and one Redis, with no replica or backup.
  trial: false
  postgresImage: postgres:17
  redisImage: redis:7.4
  storage: 20Gi

tls:
  hosts: [] # more names or addresses for the API's certificate, as of a load balancer
  # In place of the chart's own certificate: a Secret with tls.crt and tls.key, for faultledger.NAMESPACE.svc.
  secret: ""
  ca: "" # its authority, in PEM. Default: that Secret's ca.crt, or else those that the images trust.

api:
  replicas: 2
  serviceType: ClusterIP
  args: []
  env: []
  resources: {requests: {cpu: 500m, memory: 512Mi}}

worker:
  replicas: 2
  env: []
  resources: {requests: {cpu: 500m, memory: 512Mi}}

apply:
  evict: false # Evict the pods that a repair or a check waits for, whether or not they opted in.
  args: []
  env: []
  resources: {requests: {cpu: 100m, memory: 512Mi}}

page: # The pager runs once it has `to` or `secret`.
  to: "" # its URLs, one a line
  ping: "" # a dead man's switch
  secret: "" # in place of those two: your Secret with FAULTLEDGER_PAGE_TO, and perhaps FAULTLEDGER_PAGE_PING
  args: [] # such as --console=https://faultledger.example.com
  env: []
  resources: {requests: {cpu: 10m, memory: 128Mi}}

agent:
  reboot: false # Allow reboots.
  reset: false # Allow resets of NVIDIA GPUs, and pausing the GPU Operator's pods for them.
  # Default: faultledger/agent: "true". Choose no label of GPU discovery, which can go when the GPUs do.
  nodeSelector: {}
  settings: "" # agent.toml
  args: []
  env: []
  resources: {requests: {cpu: 10m, memory: 64Mi}}
