# The thirteen standard SCCs. The binary embeds this file, and the chart makes a ClusterRole of each.
#
# None lists `users`: on Kubernetes, anyone who may create namespaces could create the service
# accounts that OpenShift names there.
- &restricted
  metadata: {name: restricted}
  runAsUser: {type: MustRunAsRange}
  seLinuxContext: {type: MustRunAs}
  fsGroup: {type: MustRunAs}
  requiredDropCapabilities: [KILL, MKNOD, SETUID, SETGID]
  volumes: &volumes [configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected, secret]
- &restricted-v2
  <<: *restricted
  metadata: {name: restricted-v2}
  allowPrivilegeEscalation: false
  allowedCapabilities: [NET_BIND_SERVICE]
  requiredDropCapabilities: [ALL]
  seccompProfiles: [runtime/default]
- <<: *restricted-v2
  metadata: {name: restricted-v3}
  userNamespaceLevel: RequirePodLevel
  runAsUser: {type: MustRunAsRange, uidRangeMin: 1000, uidRangeMax: 65534}
  fsGroup: {type: MustRunAs, ranges: [{min: 1000, max: 65534}]}
  supplementalGroups: {type: MustRunAs, ranges: [{min: 1000, max: 65534}]}
- <<: *restricted
  metadata: {name: nonroot}
  runAsUser: {type: MustRunAsNonRoot}
  fsGroup: {type: RunAsAny}
- <<: *restricted-v2
  metadata: {name: nonroot-v2}
  runAsUser: {type: MustRunAsNonRoot}
  fsGroup: {type: RunAsAny}
- <<: *restricted
  metadata: {name: hostnetwork}
  allowHostNetwork: true
  allowHostPorts: true
  supplementalGroups: {type: MustRunAs}
- <<: *restricted-v2
  metadata: {name: hostnetwork-v2}
  allowHostNetwork: true
  allowHostPorts: true
  supplementalGroups: {type: MustRunAs}
- <<: *restricted
  metadata: {name: hostaccess}
  allowHostDirVolumePlugin: true
  allowHostIPC: true
  allowHostNetwork: true
  allowHostPID: true
  allowHostPorts: true
- metadata: {name: anyuid}
  priority: 10
  runAsUser: {type: RunAsAny}
  seLinuxContext: {type: MustRunAs}
  requiredDropCapabilities: [MKNOD]
  volumes: *volumes
- &hostmount
  metadata: {name: hostmount-anyuid}
  allowHostDirVolumePlugin: true
  runAsUser: {type: RunAsAny}
  seLinuxContext: {type: MustRunAs}
  requiredDropCapabilities: [MKNOD]
  volumes: [configMap, csi, downwardAPI, emptyDir, ephemeral, image, nfs, persistentVolumeClaim, projected, secret]
- <<: *hostmount
  metadata: {name: hostmount-anyuid-v2}
  seLinuxContext: {type: RunAsAny}
- metadata: {name: nested-container}
  userNamespaceLevel: RequirePodLevel
  runAsUser: {type: MustRunAsRange, uidRangeMin: 0, uidRangeMax: 65534}
  seLinuxContext: {type: MustRunAs, seLinuxOptions: {type: container_engine_t}}
  fsGroup: {type: MustRunAs, ranges: [{min: 0, max: 65534}]}
  supplementalGroups: {type: MustRunAs, ranges: [{min: 0, max: 65534}]}
  allowedCapabilities: [SETUID, SETGID]
  seccompProfiles: ["*"]
  volumes: *volumes
- metadata: {name: privileged}
  allowPrivilegedContainer: true
  allowHostDirVolumePlugin: true
  allowHostIPC: true
  allowHostNetwork: true
  allowHostPID: true
  allowHostPorts: true
  runAsUser: {type: RunAsAny}
  seLinuxContext: {type: RunAsAny}
  allowedCapabilities: ["*"]
  allowedUnsafeSysctls: ["*"]
  seccompProfiles: ["*"]
