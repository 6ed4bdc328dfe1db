apiVersion: v1
kind: Service
metadata:
  name: fleetfeed
spec:
  clusterIP: None
  # A pod is ready only once the fleet has formed, for which it needs rank 0's name.
  publishNotReadyAddresses: true
  selector:
    job-name: fleetfeed
  ports:
    - {name: grpc, port: 7000}
