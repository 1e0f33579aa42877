# A CA for cert-manager to sign Tenure's certificate with. Apply it, and install the chart with:
#   --set certs.issuer=cert-manager --set certs.issuerRef.name=tenure-ca
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: tenure-self-signed, namespace: tenure}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: tenure-ca, namespace: tenure}
spec:
  isCA: true
  commonName: tenure-ca
  secretName: tenure-ca
  duration: 87600h
  # With the same key, leaves from before a renewal of the CA stay trusted.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: tenure-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: tenure-ca, namespace: tenure}
spec:
  ca: {secretName: tenure-ca}
