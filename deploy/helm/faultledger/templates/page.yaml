{{- $page := .Values.page }}
{{- if and $page.secret (or $page.to $page.ping) }}{{ fail "page.secret takes the place of page.to and page.ping: give one or the other." }}{{ end }}
{{- if and $page.ping (not $page.to) }}{{ fail "page.ping needs page.to." }}{{ end }}
{{- if or $page.to $page.secret }}
{{- if $page.secret }}
{{- include "faultledger.requireSecret" (list . "page.secret" $page.secret "FAULTLEDGER_PAGE_TO") }}
{{- else }}
apiVersion: v1
kind: Secret
metadata: {name: faultledger-page-urls, namespace: {{ .Release.Namespace }}}
data:
  FAULTLEDGER_PAGE_TO: {{ b64enc $page.to }}
  {{- with $page.ping }}
  FAULTLEDGER_PAGE_PING: {{ trim . | b64enc }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: faultledger-page, namespace: {{ .Release.Namespace }}}
automountServiceAccountToken: false
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: faultledger-page
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/resource-policy: keep} # It has the alerts that are still to be resolved.
spec:
  {{- include "faultledger.claim" (list . "1Gi") | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-page, namespace: {{ .Release.Namespace }}}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-page}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-page}
      annotations: {faultledger/settings: {{ list (include "faultledger.authority" .) $page.to $page.ping | toJson | sha256sum | quote }}}
    spec:
      {{- include "faultledger.pod" (list . 10001) | nindent 6 }}
      serviceAccountName: faultledger-page
      containers:
        - name: page
          image: {{ include "faultledger.image" (list . "faultledger") | quote }}
          command: [faultledger, page, --state, /state/page.json]
          args: {{ toJson $page.args }}
          env:
            {{- $secret := $page.secret | default "faultledger-page-urls" | quote }}
            - {name: FAULTLEDGER_PAGE_TO, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: FAULTLEDGER_PAGE_TO}}}
            - {name: FAULTLEDGER_PAGE_PING, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: FAULTLEDGER_PAGE_PING, optional: true}}}
            {{- include "faultledger.clientEnv" (list . $page) | nindent 12 }}
          {{- include "faultledger.unprivileged" . | nindent 10 }}
          resources: {{ toJson $page.resources }}
          volumeMounts:
            - {name: faultledger, mountPath: /run/faultledger, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        {{- include "faultledger.clientVolume" . | nindent 8 }}
        - {name: state, persistentVolumeClaim: {claimName: faultledger-page}}
{{- end }}
