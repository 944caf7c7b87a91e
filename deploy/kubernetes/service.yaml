# The API and the workers. They need the Secret `faultledger`, with FAULTLEDGER_DATABASE_URL and FAULTLEDGER_REDIS_URL.
apiVersion: v1
kind: Service
metadata: {name: faultledger, namespace: faultledger}
spec:
  selector: {app.kubernetes.io/name: faultledger-api}
  ports:
    - {name: http, port: 8470, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-api, namespace: faultledger}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: api
          image: faultledger
          command: [faultledger, serve, --host, 0.0.0.0, --port, "8470"]
          envFrom:
            - secretRef: {name: faultledger}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          ports:
            - {name: http, containerPort: 8470}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-worker, namespace: faultledger}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: faultledger
          command: [faultledger, worker]
          envFrom:
            - secretRef: {name: faultledger}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          readinessProbe:
            exec: {command: [faultledger, worker, --check]}
            periodSeconds: 30
            timeoutSeconds: 15
