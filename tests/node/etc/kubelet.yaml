apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the node's own network reaches the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
# The node has no DNS. Naming a server only keeps the kubelet from warning of that on every pod.
clusterDNS: [10.96.0.10]
resolvConf: ""
volumePluginDir: /var/lib/flex
# A test may pull dozens of images at once.
registryPullQPS: 0
# However full the machine is, keep the pods, and the images, which can't be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi, nodefs.available: "0%", imagefs.available: "0%"}
