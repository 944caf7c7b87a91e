apiVersion: v1
kind: ServiceAccount
metadata: {name: faultledger-apply, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: faultledger-apply}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # It patches and deletes only the pods and jobs that have opted in to recovery.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch, patch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch, patch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs], verbs: [list, watch, patch]}
  {{- if .Values.apply.evict }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: faultledger-apply}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: faultledger-apply}
subjects:
  - {kind: ServiceAccount, name: faultledger-apply, namespace: {{ .Release.Namespace }}}
