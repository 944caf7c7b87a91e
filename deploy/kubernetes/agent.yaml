# The node agent. It needs the Secret `faultledger-agent`, with FAULTLEDGER_TOKEN. See docs/deploy.md.
apiVersion: v1
kind: Namespace
metadata:
  name: faultledger-agent
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: faultledger-agent, namespace: faultledger-agent}
---
# To tell a DaemonSet's pod, which holds up no repair, from work; and to see what a reset has left paused.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: faultledger-agent}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: faultledger-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: faultledger-agent}
subjects:
  - {kind: ServiceAccount, name: faultledger-agent, namespace: faultledger-agent}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: faultledger-agent, namespace: faultledger-agent}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-agent}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 2%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-agent}
    spec:
      # Not a label of GPU discovery, which can go when the GPUs do.
      nodeSelector: {faultledger/agent: "true"}
      tolerations:
        - {operator: Exists}
      priorityClassName: system-node-critical
      serviceAccountName: faultledger-agent
      hostPID: true # to see which processes use a GPU, and the host's mounts and driver
      hostNetwork: true # to see RDMA ports
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 450 # lets a GPU's reset finish
      containers:
        - name: agent
          image: faultledger-agent
          command:
            - faultledger
            - agent
            - --node=$(NODE_NAME)
            # To allow repairs (with the GPU Operator, apply ../kubernetes-reset.yaml too):
            # - --reboot-command=nsenter --target 1 --mount -- systemctl reboot
            # - --reset-command=nvidia-smi --gpu-reset -i {address}
          env:
            - {name: FAULTLEDGER_URL, value: "http://faultledger.faultledger.svc:8470"}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          envFrom:
            - secretRef: {name: faultledger-agent}
          securityContext: {privileged: true}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/faultledger-agent}
            - {name: dev, mountPath: /dev}
            - {name: settings, mountPath: /etc/faultledger, readOnly: true}
      volumes:
        - name: state
          hostPath: {path: /var/lib/faultledger-agent, type: DirectoryOrCreate}
        - name: dev
          hostPath: {path: /dev}
        - name: settings # agent.toml
          configMap: {name: faultledger-agent, optional: true}
