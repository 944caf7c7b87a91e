{{- if not .Values.servers.trial }}
{{- include "faultledger.requireSecret" (list . "servers.secret" .Values.servers.secret "FAULTLEDGER_DATABASE_URL" "FAULTLEDGER_REDIS_URL") }}
{{- end }}
# The API and the workers wait for this. It is no hook, since that would run before the trial's Postgres exists.
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, and tools that only render the chart always give it the revision 1.
  name: faultledger-migrate-{{ .Release.Revision }}-{{ list .Chart (omit .Values "made") | toJson | sha256sum | trunc 6 }}
  namespace: {{ .Release.Namespace }}
spec:
  backoffLimit: 20
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-migrate}
    spec:
      {{- include "faultledger.pod" (list . 10001) | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: OnFailure
      containers:
        - name: migrate
          image: {{ include "faultledger.image" (list . "faultledger") | quote }}
          command: [faultledger, migrate, --shadow] # A cluster that exists keeps its mode.
          envFrom:
            - secretRef: {name: {{ include "faultledger.serversSecret" . | quote }}}
          {{- include "faultledger.unprivileged" . | nindent 10 }}
          resources: {{ toJson .Values.worker.resources }}
          volumeMounts:
            - {name: servers, mountPath: /etc/faultledger/servers, readOnly: true}
      volumes:
        - {name: servers, secret: {secretName: {{ include "faultledger.serversSecret" . | quote }}, defaultMode: 288}}
