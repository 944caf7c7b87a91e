# `apply kubernetes`. It needs kubernetes-rbac.yaml, and the Secret `faultledger-apply`, with FAULTLEDGER_TOKEN.
apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-apply, namespace: faultledger}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-apply}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-apply}
    spec:
      serviceAccountName: faultledger
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: apply
          image: faultledger
          command: [faultledger, apply, kubernetes]
          envFrom:
            - secretRef: {name: faultledger-apply}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          env:
            - {name: FAULTLEDGER_URL, value: "http://faultledger.faultledger.svc:8470"}
