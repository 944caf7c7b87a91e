{{/* What the chart makes at random. Each is read back from the cluster if it is there, so that an upgrade keeps it. */}}

{{/* Sets .Values.made, once for all templates: the authority, and the API's certificate for `hosts`. */}}
{{- define "faultledger.makeCertificates" -}}
{{- if not .Values.made -}}
  {{- $namespace := .Release.Namespace -}}
  {{- $kept := (lookup "v1" "Secret" $namespace "faultledger-ca").data -}}
  {{- $ca := "" -}}
  {{- if $kept -}}
    {{- $ca = buildCustomCert (get $kept "tls.crt") (get $kept "tls.key") -}}
  {{- else -}}
    {{- $ca = genCA "faultledger" 3650 -}}
  {{- end -}}
  {{- $names := list (printf "faultledger.%s.svc" $namespace) (printf "faultledger.%s.svc.cluster.local" $namespace) "localhost" -}}
  {{- $addresses := list "127.0.0.1" -}}
  {{- range .Values.tls.hosts -}}
    {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end -}}
  {{- end -}}
  {{- $subject := list $ca.Cert $names $addresses | toJson | sha256sum -}}
  {{- $earlier := lookup "v1" "Secret" $namespace "faultledger-tls" -}}
  {{- $cert := "" -}}
  {{- if eq (dig "metadata" "annotations" "faultledger/subject" "" $earlier) $subject -}}
    {{- $cert = buildCustomCert (get $earlier.data "tls.crt") (get $earlier.data "tls.key") -}}
  {{- else -}}
    {{- $cert = genSignedCert "faultledger-api" $addresses $names 3650 $ca -}}
  {{- end -}}
  {{- $_ := set .Values "made" (dict "ca" $ca "cert" $cert "subject" $subject) -}}
{{- end -}}
{{- end }}

{{/* In PEM. Empty if the images trust the API's certificate as they are. */}}
{{- define "faultledger.authority" -}}
{{- if .Values.tls.secret -}}
  {{- .Values.tls.ca | default (lookup "v1" "Secret" .Release.Namespace .Values.tls.secret | dig "data" "ca.crt" "" | b64dec) -}}
{{- else -}}
  {{- include "faultledger.makeCertificates" . -}}
  {{- .Values.made.ca.Cert -}}
{{- end -}}
{{- end }}

{{/* Fails for a Secret of the user's that lacks a key. `helm template` sees no cluster, and so cannot tell. */}}
{{- define "faultledger.requireSecret" -}}
{{- $ := first . }}{{ $value := index . 1 }}{{ $name := index . 2 -}}
{{- if lookup "v1" "Namespace" "" "kube-public" -}}
  {{- $data := (lookup "v1" "Secret" $.Release.Namespace $name).data | default dict -}}
  {{- range slice . 3 -}}
    {{- if not (hasKey $data .) -}}
      {{- $otherwise := ternary ", or set servers.trial=true" "" (eq $value "servers.secret") -}}
      {{- fail (printf "%s: there is no Secret %s/%s with the key %s. Create it first%s." $value $.Release.Namespace $name . $otherwise) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}
