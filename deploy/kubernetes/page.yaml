# The pager. It needs the Secret `faultledger-page`, with FAULTLEDGER_TOKEN and FAULTLEDGER_PAGE_TO, and for a
# dead man's switch FAULTLEDGER_PAGE_PING. See docs/paging.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: faultledger-page, namespace: faultledger}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-page, namespace: faultledger}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-page}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-page}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: page
          image: faultledger
          command:
            - faultledger
            - page
            - --state=/state/page.json
            # The address that people's browsers reach:
            # - --console=https://faultledger.example.com
          envFrom:
            - secretRef: {name: faultledger-page}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
          env:
            - {name: FAULTLEDGER_URL, value: "http://faultledger.faultledger.svc:8470"}
          volumeMounts:
            - {name: state, mountPath: /state}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: faultledger-page}
