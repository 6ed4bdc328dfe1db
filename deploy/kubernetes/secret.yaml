# The shape of the secret. With the token left empty the trainers refuse to start, so fill it in, or:
#   kubectl create secret generic fleetfeed --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: Secret
metadata:
  name: fleetfeed
type: Opaque
stringData:
  token: ""
