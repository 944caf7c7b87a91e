# Lets the agents pause the GPU Operator's pods on their nodes for a GPU's reset, which they do by the nodes' labels.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: faultledger-agent-reset}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: faultledger-agent-reset}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: faultledger-agent-reset}
subjects:
  - {kind: ServiceAccount, name: faultledger-agent, namespace: faultledger-agent}
