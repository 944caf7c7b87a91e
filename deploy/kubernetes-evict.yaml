# What `faultledger apply kubernetes --evict` needs beyond kubernetes-rbac.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: faultledger-evict}
rules:
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: faultledger-evict}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: faultledger-evict}
subjects:
  - {kind: ServiceAccount, name: faultledger, namespace: faultledger}
