{{- $namespace := .Release.Namespace }}
{{- if .Values.servers.trial }}
{{- $kept := lookup "v1" "Secret" $namespace "faultledger-trial" }}
{{- $postgres := dig "data" "POSTGRES_PASSWORD" "" $kept | b64dec | default (randAlphaNum 40) }}
{{- $redis := dig "data" "REDISCLI_AUTH" "" $kept | b64dec | default (randAlphaNum 40) }}
{{- /* An authority of its own, since `tls.secret` leaves the chart with none. Its key is not kept. */}}
{{- $tls := (lookup "v1" "Secret" $namespace "faultledger-trial-tls").data }}
{{- if not $tls }}
{{- $ca := genCA "faultledger-trial" 3650 }}
{{- $names := list (printf "faultledger-postgres.%s.svc" $namespace) (printf "faultledger-redis.%s.svc" $namespace) }}
{{- $cert := genSignedCert "faultledger-trial-servers" nil $names 3650 $ca }}
{{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: faultledger-trial-tls, namespace: {{ $namespace }}}
data: {{ toJson $tls }}
---
apiVersion: v1
kind: Secret
metadata:
  name: faultledger-trial
  namespace: {{ $namespace }}
  annotations: {helm.sh/resource-policy: keep} # as is Postgres's volume, which knows the password
data:
  POSTGRES_PASSWORD: {{ b64enc $postgres }}
  REDISCLI_AUTH: {{ b64enc $redis }}
  FAULTLEDGER_DATABASE_URL: {{ printf "postgresql://faultledger:%s@faultledger-postgres.%s.svc/faultledger?sslmode=verify-full&sslrootcert=/etc/faultledger/servers/CA_PEM" $postgres $namespace | b64enc }}
  FAULTLEDGER_REDIS_URL: {{ printf "rediss://default:%s@faultledger-redis.%s.svc:6379/0?ssl_ca_certs=/etc/faultledger/servers/CA_PEM" $redis $namespace | b64enc }}
  CA_PEM: {{ get $tls "ca.crt" }} # Its clients mount this Secret too. Each key must also do for a variable's name.
{{- range $name, $port := dict "postgres" 5432 "redis" 6379 }}
---
apiVersion: v1
kind: Service
metadata: {name: faultledger-{{ $name }}, namespace: {{ $namespace }}}
spec:
  selector: {app.kubernetes.io/name: faultledger-{{ $name }}}
  ports:
    - {name: {{ $name }}, port: {{ $port }}}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: faultledger-trial, namespace: {{ $namespace }}}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [faultledger-postgres, faultledger-redis]}
  ingress:
    - from:
        - podSelector: {} # of this namespace
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: faultledger-postgres, namespace: {{ $namespace }}}
spec:
  serviceName: faultledger-postgres
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-postgres}
    spec:
      {{- include "faultledger.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: postgres
          image: {{ quote .Values.servers.postgresImage }}
          command: [docker-entrypoint.sh, postgres, --max_connections=200, --shared_buffers=256MB, --max_wal_size=2GB, --jit=off]
          args: [-c, ssl=on, -c, ssl_cert_file=/etc/tls/tls.crt, -c, ssl_key_file=/etc/tls/tls.key]
          env:
            - {name: POSTGRES_USER, value: faultledger}
            - {name: POSTGRES_DB, value: faultledger}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: faultledger-trial, key: POSTGRES_PASSWORD}}}
            - {name: POSTGRES_INITDB_ARGS, value: --encoding=UTF8 --locale=C --data-checksums}
            - {name: PGDATA, value: /var/lib/postgresql/data/postgres} # The volume's own folder is root's.
          {{- include "faultledger.unprivileged" . | nindent 10 }}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          readinessProbe: # over TCP, because the image's first start runs a temporary server on the Unix socket alone
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, faultledger]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: faultledger-trial-tls, defaultMode: 288}} # Postgres takes root's key with mode 0440.
        - {name: shared-memory, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        {{- include "faultledger.claim" (list . .Values.servers.storage) | nindent 8 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: faultledger-redis, namespace: {{ $namespace }}}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: faultledger-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: faultledger-redis}
    spec:
      {{- include "faultledger.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ quote .Values.servers.redisImage }}
          # The password goes in by standard input, to stay out of `ps`. Nothing is saved: workers refill Redis from Postgres.
          command:
            - sh
            - -c
            - |
              exec redis-server - <<END
              bind * -::*
              port 0
              tls-port 6379
              tls-cert-file $TLS_FOLDER/tls.crt
              tls-key-file $TLS_FOLDER/tls.key
              tls-ca-cert-file $TLS_FOLDER/ca.crt
              tls-auth-clients no
              requirepass $REDISCLI_AUTH
              save ""
              END
          env:
            - {name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: faultledger-trial, key: REDISCLI_AUTH}}}
            - {name: TLS_FOLDER, value: /etc/tls}
          {{- include "faultledger.unprivileged" . | nindent 10 }}
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          readinessProbe:
            exec: {command: [redis-cli, --tls, --cacert, /etc/tls/ca.crt, -e, ping]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: tls, mountPath: /etc/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: faultledger-trial-tls, defaultMode: 288}}
{{- end }}
