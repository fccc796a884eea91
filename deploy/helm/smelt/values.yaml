image:
  repository: smelt # where you pushed the image of deploy/Dockerfile
  tag: "" # the chart's appVersion by default
  pullSecrets: []

# More than one replica, or autoscaling, needs S3.
replicas: 1
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  cpuUtilization: 70
disruptionBudget:
  maxUnavailable: 1

# The daemon takes its number of workers, and their memory caps, from these limits.
resources:
  requests: { cpu: "2", memory: 8Gi }
  limits: { cpu: "4", memory: 8Gi }

# Give a token secret, turn on mutual TLS, or allow anonymous callers.
access:
  tokenSecret: "" # has the key "tokens", whose lines are IDENTITY TOKEN
  tlsSecret: "" # has tls.crt and tls.key, and for mutual TLS ca.crt
  mutualTls: false
  admins: []
  allowAnonymous: false

store:
  # The pod's own folder: the whole store, or with S3 its cache. Leased files and running jobs can
  # pass the capacity, so the volume is larger.
  capacity: 40GiB
  volume:
    emptyDir: { sizeLimit: 80Gi }
  s3:
    url: "" # s3://BUCKET/PREFIX
    region: ""
    endpoint: ""
    pathStyle: false
    checksums: supported
    # Has AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it out for a workload identity.
    credentialsSecret: ""

# Any volume source that holds third-party plugins, as in {persistentVolumeClaim: {claimName: x}}.
pluginVolume: {}
# Named pipelines in protobuf's text format, by name.
pipelines: {}

# How long a pod that is replaced or scaled away may take to finish its jobs. The rest are lost.
drainSeconds: 120
jobs:
  # How long a job goes on after its client's connection drops.
  graceSeconds: 300
  # How long a job is known after its end. Without S3 or a persistent volume, only until a restart.
  recordSeconds: 86400
# More flags for smeltd, as in ["--max-job-seconds=600"].
extraArgs: []

serviceAccountAnnotations: {}
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "7434"
nodeSelector: {}
tolerations: []
