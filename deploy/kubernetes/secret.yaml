# The shape of the secret. With the token left empty, the trainers refuse to start.
apiVersion: v1
kind: Secret
metadata:
  name: fleetfeed
type: Opaque
stringData:
  token: ""
