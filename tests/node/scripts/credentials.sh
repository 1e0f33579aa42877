#!/usr/bin/env bash
# Usage: credentials.sh DIRECTORY
# Writes a new cluster's signing key, its tokens, and a kubeconfig for each of its components.
# The API server adds its own certificate, apiserver.crt, when it first starts.
set -euo pipefail

mkdir -p "$1"
cd "$1"
openssl genrsa -out accounts.key 2048 2>/dev/null

add_user() {
  local -r name=$1 user=$2 group=$3
  openssl rand -hex 16 >"$name.token"
  echo "$(<"$name.token"),$user,$name,$group" >>tokens.csv
  cat >"$name.conf" <<END
apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: node, user: $name}}]
clusters: [{name: node, cluster: {server: "https://10.244.0.1:6443", certificate-authority: apiserver.crt}}]
users: [{name: $name, user: {token: "$(<"$name.token")"}}]
END
}

add_user admin admin system:masters
add_user controller-manager system:kube-controller-manager system:authenticated
add_user scheduler system:kube-scheduler system:authenticated
add_user proxy system:kube-proxy system:authenticated
add_user kubelet system:node:node1 system:nodes
