apiVersion: v1
kind: ServiceAccount
metadata: {name: faultledger-api, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: faultledger-api}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: faultledger-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: faultledger-api}
subjects:
  - {kind: ServiceAccount, name: faultledger-api, namespace: {{ .Release.Namespace }}}
---
apiVersion: v1
kind: Service
metadata: {name: faultledger, namespace: {{ .Release.Namespace }}}
spec:
  type: {{ .Values.api.serviceType }}
  selector: {app.kubernetes.io/name: faultledger-api}
  ports:
    - {name: https, port: 8470, targetPort: https, appProtocol: https}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-api, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.api.replicas }}
  strategy: {type: Recreate} # An earlier version must not serve on after the migration.
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-api}
      {{- if not .Values.tls.secret }}
      {{- include "faultledger.makeCertificates" . }}
      annotations: {faultledger/certificate: {{ sha256sum .Values.made.cert.Cert | quote }}}
      {{- end }}
    spec:
      {{- include "faultledger.pod" (list . 10001) | nindent 6 }}
      serviceAccountName: faultledger-api
      containers:
        - name: api
          image: {{ include "faultledger.image" (list . "faultledger") | quote }}
          command: [faultledger, serve, --host, 0.0.0.0, --tls-cert, /etc/faultledger/tls/tls.crt, --tls-key, /etc/faultledger/tls/tls.key]
          args: {{ toJson .Values.api.args }}
          envFrom:
            - secretRef: {name: {{ include "faultledger.serversSecret" . | quote }}}
          env:
            - name: FAULTLEDGER_POD_ACCOUNTS
              value: >-
                agent={{ include "faultledger.agentNamespace" . }}/faultledger-agent
                apply={{ .Release.Namespace }}/faultledger-apply
                page={{ .Release.Namespace }}/faultledger-page
            {{- range .Values.api.env }}
            - {{ toJson . }}
            {{- end }}
          {{- include "faultledger.unprivileged" . | nindent 10 }}
          resources: {{ toJson .Values.api.resources }}
          ports:
            - {name: https, containerPort: 8470}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: servers, mountPath: /etc/faultledger/servers, readOnly: true}
            - {name: tls, mountPath: /etc/faultledger/tls, readOnly: true}
      volumes:
        - {name: servers, secret: {secretName: {{ include "faultledger.serversSecret" . | quote }}, defaultMode: 288}}
        - {name: tls, secret: {secretName: {{ .Values.tls.secret | default "faultledger-tls" | quote }}, defaultMode: 288}}
