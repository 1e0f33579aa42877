#!/usr/bin/env bash
# Starts the container runtime and Kubernetes inside a node. Each logs to a file in /var/log.
set -euo pipefail

export PATH=/run/node/tools/bin:/run/node/kubernetes:$PATH HOME=/run/node
declare -r etc=/run/node/source/etc pki=/var/lib/pki address=10.244.0.1

start() {
  "$@" >>"/var/log/$1.log" 2>&1 &
}

start containerd --config "$etc/containerd.toml"
# A power cut ends the processes but not the machine, so nothing that etcd wrote is lost.
start etcd --data-dir /var/lib/etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$address" --cert-dir "$pki" \
  --service-cluster-ip-range 10.96.0.0/16 --service-account-issuer https://kubernetes.default.svc \
  --service-account-key-file "$pki/accounts.key" --service-account-signing-key-file "$pki/accounts.key" \
  --token-auth-file "$pki/tokens.csv" --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
  --allow-privileged --kubelet-preferred-address-types InternalIP

until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.2; done
if [[ ! -e /var/lib/images-imported ]]; then
  declare archive
  for archive in /run/node/images/*.tar; do
    ctr --namespace k8s.io images import --local "$archive" >/dev/null
  done
  touch /var/lib/images-imported
fi

until kubectl --kubeconfig "$pki/admin.conf" get --raw /readyz &>/var/log/kubectl.log; do sleep 0.5; done
start kube-controller-manager --kubeconfig "$pki/controller-manager.conf" --leader-elect=false --secure-port 0 \
  --use-service-account-credentials --service-account-private-key-file "$pki/accounts.key" \
  --root-ca-file "$pki/apiserver.crt" --flex-volume-plugin-dir /var/lib/flex
# The scheduler can miss that a pod's claim is bound, and would then look again only after five minutes.
start kube-scheduler --kubeconfig "$pki/scheduler.conf" --leader-elect=false --secure-port 0 \
  --pod-max-in-unschedulable-pods-duration 5s
# The default limit on files is more than a process without CAP_SYS_RESOURCE may ask for.
start kubelet --kubeconfig "$pki/kubelet.conf" --config "$etc/kubelet.yaml" --node-ip "$address" \
  --max-open-files "$(ulimit -Hn)"
start kube-proxy --config "$etc/kube-proxy.yaml"

# The tests wait for this line.
echo "services started"
