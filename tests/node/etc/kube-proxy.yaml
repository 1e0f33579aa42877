apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /var/lib/pki/proxy.conf}
mode: iptables
clusterCIDR: 10.244.0.0/24
oomScoreAdj: 0
# Zero leaves each of these as the machine has it.
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
