{{- $namespace := include "faultledger.agentNamespace" . }}
{{- $agent := .Values.agent }}
apiVersion: v1
kind: ConfigMap
metadata: {name: faultledger-agent, namespace: {{ $namespace }}}
data:
  agent.toml: {{ toJson $agent.settings }}
---
# GKE admits a pod of this priority only where a quota names it.
apiVersion: v1
kind: ResourceQuota
metadata: {name: faultledger-agent, namespace: {{ $namespace }}}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: faultledger-agent, namespace: {{ $namespace }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-agent}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 2%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-agent}
      annotations: {faultledger/settings: {{ list (include "faultledger.authority" .) $agent.settings | toJson | sha256sum | quote }}}
    spec:
      nodeSelector:
        {{- include "faultledger.agentSelector" . | trim | nindent 8 }}
      tolerations:
        - {operator: Exists}
      {{- include "faultledger.pullSecrets" . | nindent 6 }}
      priorityClassName: system-node-critical
      serviceAccountName: faultledger-agent
      enableServiceLinks: false
      hostPID: true # to see which processes use a GPU, and the host's mounts and driver
      hostNetwork: true # to see RDMA ports
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 450 # lets a GPU's reset finish
      containers:
        - name: agent
          image: {{ include "faultledger.image" (list . "faultledger-agent") | quote }}
          command:
            - faultledger
            - agent
            - --node=$(NODE_NAME)
            - --config
            - /etc/faultledger/agent.toml
            {{- if $agent.reboot }}
            - --reboot-command=nsenter --target 1 --mount -- systemctl reboot
            {{- end }}
            {{- if $agent.reset }}
            - --reset-command=nvidia-smi --gpu-reset -i {address}
            {{- end }}
          args: {{ toJson $agent.args }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- include "faultledger.clientEnv" (list . $agent) | nindent 12 }}
          securityContext: {privileged: true}
          resources: {{ toJson $agent.resources }}
          volumeMounts:
            - {name: faultledger, mountPath: /run/faultledger, readOnly: true}
            - {name: settings, mountPath: /etc/faultledger, readOnly: true}
            - {name: state, mountPath: /var/lib/faultledger-agent}
            - {name: dev, mountPath: /dev}
      volumes:
        {{- include "faultledger.clientVolume" . | nindent 8 }}
        - {name: settings, configMap: {name: faultledger-agent}}
        - {name: state, hostPath: {path: /var/lib/faultledger-agent, type: DirectoryOrCreate}}
        - {name: dev, hostPath: {path: /dev}}
