apiVersion: v1
kind: Config
clusters:
  - name: test
    cluster: {server: "https://192.0.2.1:6443", certificate-authority: cert.pem}
users:
  - name: admin
    user: {client-certificate: cert.pem, client-key: key.pem}
contexts:
  - name: test
    context: {cluster: test, user: admin}
current-context: test
