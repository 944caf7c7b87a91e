# Creates or upgrades the schema. It needs the Secret `faultledger`. See docs/deploy.md.
apiVersion: batch/v1
kind: Job
metadata: {name: faultledger-migrate, namespace: faultledger}
spec:
  ttlSecondsAfterFinished: 300 # so that the next upgrade can create it again
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-migrate}
    spec:
      automountServiceAccountToken: false
      restartPolicy: OnFailure
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: migrate
          image: faultledger
          command: [faultledger, migrate]
          envFrom:
            - secretRef: {name: faultledger}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
