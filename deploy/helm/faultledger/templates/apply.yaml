apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-apply, namespace: {{ .Release.Namespace }}}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-apply}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-apply}
      annotations: {faultledger/authority: {{ include "faultledger.authority" . | sha256sum | quote }}}
    spec:
      {{- include "faultledger.pod" (list . 10001) | nindent 6 }}
      serviceAccountName: faultledger-apply
      terminationGracePeriodSeconds: 330 # lets a power cycle finish
      containers:
        - name: apply
          image: {{ include "faultledger.image" (list . "faultledger") | quote }}
          command: [faultledger, apply, kubernetes{{ if .Values.apply.evict }}, --evict{{ end }}]
          args: {{ toJson .Values.apply.args }}
          env:
            {{- include "faultledger.clientEnv" (list . .Values.apply) | nindent 12 }}
          {{- include "faultledger.unprivileged" . | nindent 10 }}
          resources: {{ toJson .Values.apply.resources }}
          volumeMounts:
            - {name: faultledger, mountPath: /run/faultledger, readOnly: true}
      volumes:
        {{- include "faultledger.clientVolume" . | nindent 8 }}
