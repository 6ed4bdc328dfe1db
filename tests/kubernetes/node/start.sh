#!/usr/bin/env bash
# The first process of the cluster's namespaces: start.sh STATE_FOLDER. It ends, and with it the whole
# cluster, when its input closes or one of the programs that it starts has ended.
set -euo pipefail
[[ $$ == 1 ]] || { echo "this must run in namespaces of its own" >&2; exit 1; }
cd "$(dirname "$0")"

# The programs keep their default paths, and find none of the machine's sockets or state there.
mkdir "$1"/{lib,log}
mount --bind "$1/log" /var/log
mount --bind "$1/lib" /var/lib
mount -t tmpfs tmpfs /run
cp ./*.{yaml,toml,conflist} Corefile /var/lib
cd /var/lib

# Mounted anew, each hierarchy has the cluster's own cgroup as its root.
hierarchies=$(findmnt --list --noheadings --types cgroup --output TARGET,FS-OPTIONS)
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r folder options; do
  mount --mkdir -t cgroup -o "$options" cgroup "$folder"
done <<<"$hierarchies"

# The kubelet sets these, and no namespace covers them. It gets copies.
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
  copy=/run/${setting##*/}
  cat "/proc/sys/$setting" >"$copy"
  mount --bind "$copy" "/proc/sys/$setting"
done
mount --make-rshared /

hostname node
ip link set lo up
# Without an address of its own, a bridge takes that of a port, and changes it as pods come and go.
ip link add pods address 02:00:00:00:00:01 up type bridge
ip address add 192.0.2.1/24 dev pods

# One certificate is the authority, every server and every client.
openssl req -x509 -newkey rsa:2048 -nodes -subj /O=system:masters/CN=admin \
  -addext subjectAltName=IP:192.0.2.1 -keyout key.pem -out cert.pem 2>/dev/null

start() {
  { "$@" &>"/var/log/$1.log" || true; echo "$1 has ended: $(tail -n 5 "/var/log/$1.log")"; kill 1; } &
}
trap 'exit 1' TERM

start containerd --config containerd.toml
start etcd --data-dir etcd
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 192.0.2.1 \
  --service-cluster-ip-range 198.51.100.0/24 --authorization-mode RBAC --client-ca-file cert.pem \
  --tls-cert-file cert.pem --tls-private-key-file key.pem \
  --kubelet-client-certificate cert.pem --kubelet-client-key key.pem \
  --kubelet-preferred-address-types InternalIP --service-account-issuer https://192.0.2.1 \
  --service-account-key-file cert.pem --service-account-signing-key-file key.pem
until kubectl --kubeconfig kubeconfig.yaml get --raw /readyz &>/dev/null; do sleep 0.5; done

start kube-controller-manager --kubeconfig kubeconfig.yaml --leader-elect=false --secure-port 0 \
  --root-ca-file cert.pem --flex-volume-plugin-dir /var/lib/volume-plugins
start kube-scheduler --kubeconfig kubeconfig.yaml --leader-elect=false --secure-port 0
start kubelet --kubeconfig kubeconfig.yaml --config kubelet.yaml --node-ip 192.0.2.1
start coredns -conf Corefile
echo started
read -r
