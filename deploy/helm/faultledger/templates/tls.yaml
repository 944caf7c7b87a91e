{{- if .Values.tls.secret }}
{{- include "faultledger.requireSecret" (list . "tls.secret" .Values.tls.secret "tls.crt" "tls.key") }}
{{- if .Values.tls.hosts }}{{ fail "tls.hosts is for the chart's own certificate, and does not go with tls.secret." }}{{ end }}
{{- else }}
{{- if .Values.tls.ca }}{{ fail "tls.ca is the authority of the certificate in tls.secret, which is not set." }}{{ end }}
{{- include "faultledger.makeCertificates" . }}
# No pod mounts this one. It outlasts an uninstall, since programs outside the cluster may trust it.
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: faultledger-ca
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/resource-policy: keep}
data:
  tls.crt: {{ b64enc .Values.made.ca.Cert }}
  tls.key: {{ b64enc .Values.made.ca.Key }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: faultledger-tls
  namespace: {{ .Release.Namespace }}
  annotations: {faultledger/subject: {{ quote .Values.made.subject }}}
data:
  tls.crt: {{ b64enc .Values.made.cert.Cert }}
  tls.key: {{ b64enc .Values.made.cert.Key }}
{{- end }}
{{- range list .Release.Namespace (include "faultledger.agentNamespace" .) "kube-public" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: faultledger, namespace: {{ . }}}
data:
  url: {{ include "faultledger.url" $ }}
  ca.crt: {{ include "faultledger.authority" $ | quote }}
{{- end }}
---
# A job's pod in any namespace finds the service by the copy in kube-public.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: faultledger, namespace: kube-public}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [faultledger], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: faultledger, namespace: kube-public}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: faultledger}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts"}
