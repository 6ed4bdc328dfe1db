# It needs the Secret `fleetfeed`, which docs/cluster.md creates.
apiVersion: batch/v1
kind: Job
metadata:
  name: fleetfeed
spec:
  completionMode: Indexed
  # These two and FLEETFEED_WORLD_SIZE must be equal.
  completions: 4
  parallelism: 4
  # When one trainer is lost all fail, and all are replaced. Counted for each rank, the restarts and
  # the delay before them do not grow with the fleet, as they would with backoffLimit.
  backoffLimitPerIndex: 6
  # The fleet cannot form without a rank that has used up its restarts.
  maxFailedIndexes: 0
  # Two live pods must never claim one rank.
  podReplacementPolicy: Failed
  template:
    spec:
      subdomain: fleetfeed
      restartPolicy: Never
      # As a container's first process, Python would ignore SIGTERM and train on until it is killed.
      shareProcessNamespace: true
      # Otherwise a Service named fleetfeed could add FLEETFEED_* variables of its own.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001 # So that the image's user can write checkpoints to a volume.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: fleetfeed:dev # Built from deploy/Dockerfile, and put where the cluster finds it.
          command: [fleetfeed, demo, --trainer]
          env:
            - name: FLEETFEED_WORLD_SIZE
              value: "4"
            - name: FLEETFEED_COORDINATOR
              value: fleetfeed-0.fleetfeed:7000
            - name: FLEETFEED_LISTEN
              value: ":7000"
            - name: FLEETFEED_TOKEN
              valueFrom:
                secretKeyRef: {name: fleetfeed, key: token}
          ports:
            - {name: grpc, containerPort: 7000}
          # The kubelet's own gRPC probe cannot speak TLS. This one starts Python, so it runs seldom.
          # No liveness probe: the trainers watch each other, and a busy one may answer late.
          readinessProbe:
            exec:
              command: [fleetfeed, health, "127.0.0.1:7000", --service, fleet]
            periodSeconds: 30
            timeoutSeconds: 15
          # Enough for the demo. fleetfeed keeps its rows within the memory limit.
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
