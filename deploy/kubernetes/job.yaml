apiVersion: batch/v1
kind: Job
metadata:
  name: fleetfeed
spec:
  completionMode: Indexed
  # These two and FLEETFEED_WORLD_SIZE must be equal.
  completions: 4
  parallelism: 4
  # A running fleet takes no new trainer, so a failure ends the whole job.
  backoffLimit: 0
  template:
    spec:
      subdomain: fleetfeed
      restartPolicy: Never
      # Otherwise a Service named fleetfeed could add FLEETFEED_* variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
      containers:
        - name: trainer
          image: fleetfeed # Built from deploy/Dockerfile, and pushed where the cluster can pull it.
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
          # No liveness probe: the trainers watch each other, and a busy one may answer late.
          readinessProbe:
            grpc: {port: 7000, service: fleet}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
