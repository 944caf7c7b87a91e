{{- $namespace := include "faultledger.agentNamespace" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: faultledger-agent, namespace: {{ $namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: faultledger-agent}
rules:
  # To tell a DaemonSet's pod, which holds up no repair, from work.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  # To see what a reset has left paused, and to pause the GPU Operator's pods by the node's labels.
  - {apiGroups: [""], resources: [nodes], verbs: [get{{ if .Values.agent.reset }}, patch{{ end }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: faultledger-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: faultledger-agent}
subjects:
  - {kind: ServiceAccount, name: faultledger-agent, namespace: {{ $namespace }}}
---
# A role cannot be limited to the pod's own node. This is in force before `agent.reset` gives the right to patch.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: faultledger-agent}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - {name: agent, expression: "request.userInfo.username == 'system:serviceaccount:{{ $namespace }}:faultledger-agent'"}
  variables:
    - {name: before, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: after, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - message: an agent may change only its own node
      expression: object.metadata.name in request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - message: an agent may change only the values of the labels nvidia.com/gpu.deploy.*
      expression: >-
        object.?spec == oldObject.?spec
        && object.metadata.?annotations == oldObject.metadata.?annotations
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && size(variables.after) == size(variables.before)
        && variables.after.all(key, key in variables.before
        && (variables.after[key] == variables.before[key] || key.startsWith('nvidia.com/gpu.deploy.')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: faultledger-agent}
spec: {policyName: faultledger-agent, validationActions: [Deny]}
