# The account for `faultledger apply kubernetes`, with all the rights that it needs without `--evict`.
apiVersion: v1
kind: Namespace
metadata: {name: faultledger}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: faultledger, namespace: faultledger}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: faultledger}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: faultledger}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: faultledger}
subjects:
  - {kind: ServiceAccount, name: faultledger, namespace: faultledger}
