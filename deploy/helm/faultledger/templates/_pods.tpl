{{/* What the parts' pods share. Each takes the chart's context, or a list that begins with it. */}}

{{- define "faultledger.image" -}}
{{- $values := (first .).Values -}}
{{ list (trimSuffix "/" $values.registry) (last .) | compact | join "/" }}:{{ $values.tag | default (first .).Chart.AppVersion }}
{{- end }}

{{- define "faultledger.url" -}}
https://faultledger.{{ .Release.Namespace }}.svc:8470
{{- end }}

{{/* The agents' pods are privileged, and the rest need not share a namespace that allows that. */}}
{{- define "faultledger.agentNamespace" -}}
{{ .Release.Namespace }}-agent
{{- end }}

{{- define "faultledger.agentSelector" -}}
{{- range $key, $value := .Values.agent.nodeSelector | default (dict "faultledger/agent" "true") }}
{{ quote $key }}: {{ quote $value }}
{{- end }}
{{- end }}

{{- define "faultledger.pullSecrets" -}}
imagePullSecrets: [{{ range .Values.imagePullSecrets }}{name: {{ quote . }}}, {{ end }}]
{{- end }}

{{/* The start of the spec of every pod but an agent's. The second item is the user that it runs as. */}}
{{- define "faultledger.pod" -}}
{{- $ := first . -}}
enableServiceLinks: false
securityContext: {runAsNonRoot: true, runAsUser: {{ last . }}, fsGroup: {{ last . }}, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
{{ include "faultledger.pullSecrets" $ }}
nodeSelector: { {{- range $key, $value := $.Values.nodeSelector }}{{ quote $key }}: {{ quote $value }}, {{ end -}} }
tolerations: {{ toJson $.Values.tolerations }}
affinity:
  nodeAffinity: # away from the nodes that it may have to reboot
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 100, preference: {matchExpressions: [{key: nvidia.com/gpu.present, operator: DoesNotExist}]}}
      {{- range $key, $value := include "faultledger.agentSelector" $ | fromYaml }}
      - {weight: 100, preference: {matchExpressions: [{key: {{ quote $key }}, operator: NotIn, values: [{{ quote $value }}]}]}}
      {{- end }}
{{- end }}

{{- define "faultledger.unprivileged" -}}
securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- end }}

{{- define "faultledger.claim" -}}
{{- $ := first . -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ quote (last .) }}}}
{{- with $.Values.storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* For the parts that use Postgres and Redis. */}}
{{- define "faultledger.serversSecret" -}}
{{ ternary "faultledger-trial" .Values.servers.secret .Values.servers.trial }}
{{- end }}

{{/* For the API's clients: its address, its authority, and the pod's own token. The second item has the part's values. */}}
{{- define "faultledger.clientEnv" -}}
{{- $ := first . -}}
- {name: FAULTLEDGER_URL, value: {{ include "faultledger.url" $ | quote }}}
- {name: FAULTLEDGER_TOKEN_FILE, value: /run/faultledger/token}
{{- if include "faultledger.authority" $ }}
- {name: FAULTLEDGER_CA_FILE, value: /run/faultledger/ca.crt}
{{- end }}
{{- range (last .).env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "faultledger.clientVolume" -}}
- name: faultledger
  projected:
    sources:
      # The kubelet renews it with a fifth of its life left, which is how long an outage of Kubernetes may last.
      - serviceAccountToken: {audience: faultledger, path: token, expirationSeconds: 86400}
      - configMap: {name: faultledger, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}
