apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-worker, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.worker.replicas }}
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-worker}
    spec:
      {{- include "faultledger.pod" (list . 10001) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: {{ include "faultledger.image" (list . "faultledger") | quote }}
          command: [faultledger, worker]
          envFrom:
            - secretRef: {name: {{ include "faultledger.serversSecret" . | quote }}}
          env: {{ toJson .Values.worker.env }}
          {{- include "faultledger.unprivileged" . | nindent 10 }}
          resources: {{ toJson .Values.worker.resources }}
          readinessProbe:
            exec: {command: [faultledger, worker, --check]}
            periodSeconds: 30
            timeoutSeconds: 15
          volumeMounts:
            - {name: servers, mountPath: /etc/faultledger/servers, readOnly: true}
      volumes:
        - {name: servers, secret: {secretName: {{ include "faultledger.serversSecret" . | quote }}, defaultMode: 288}}
