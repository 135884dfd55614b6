{{- $name := include "gpuslice.tlsSecret" . }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $name }}
{{- if .Values.tls.existingSecret }}
{{- range list "tls.crt" "tls.key" .Values.tls.caKey | compact }}
{{- if and $found (not (dig "data" . "" $found)) }}
{{- fail (printf "The Secret %s has no %s. It needs tls.crt, tls.key and, unless tls.caKey is empty, the CA's certificate." $name .) }}
{{- end }}
{{- end }}
{{- else }}
{{- $service := print (include "gpuslice.name" .) "." .Release.Namespace }}
{{- $hosts := list (include "gpuslice.name" .) $service (print $service ".svc") (print $service ".svc.cluster.local") "localhost" "127.0.0.1" "::1" }}
{{- $hosts = append $hosts (urlParse (include "gpuslice.url" .)).hostname | concat .Values.tls.hosts | uniq | sortAlpha }}
{{- $data := dig "data" dict $found | deepCopy }}
{{- $notes := dig "metadata" "annotations" dict $found }}
{{- $renewal := get $notes "gpuslice/renew-after" }}
{{- /* The CA is kept for good, so logins and running jobs trust each certificate that it signs. */}}
{{- $hasCA := and (get $data "ca.crt") (get $data "ca.key") }}
{{- if or (not $hasCA) (ne (get $notes "gpuslice/hosts") (join "," $hosts)) (lt $renewal (dateInZone "2006-01-02" now "UTC")) }}
{{- $ca := "" }}
{{- if $hasCA }}
{{- $ca = buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
{{- else }}
{{- $ca = genCAWithKey (print $service " CA") 7300 (genPrivateKey "ecdsa") }}
{{- end }}
{{- $addresses := list }}
{{- $names := list }}
{{- range $hosts }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- /* Apple's systems refuse a certificate that lasts longer. */}}
{{- $signed := genSignedCertWithKey (include "gpuslice.name" .) $addresses $names 825 $ca (genPrivateKey "ecdsa") }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "ca.key" (b64enc $ca.Key) "tls.crt" (b64enc $signed.Cert) "tls.key" (b64enc $signed.Key) }}
{{- $renewal = dateInZone "2006-01-02" (dateModify "2160h" now) "UTC" }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    gpuslice/hosts: {{ join "," $hosts | quote }}
    gpuslice/renew-after: {{ quote $renewal }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
