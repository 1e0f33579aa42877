securityContext:
  runAsUser: 999
