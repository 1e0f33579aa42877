# Chart values for files of your own:
#   tenure certs --cert-dir certs --namespace tenure
#   kubectl create secret tls tenure-tls -n tenure --cert certs/tls.crt --key certs/tls.key
#   helm install tenure charts/tenure -n tenure -f certs/static-values.yaml --set-file certs.caBundle=certs/ca.crt
certs:
  issuer: static
  secretName: tenure-tls
