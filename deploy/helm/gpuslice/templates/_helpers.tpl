{{/* Short enough for a StatefulSet's labels, and for the suffixes that are added to it. */}}
{{- define "gpuslice.name" -}}
{{- $name := ternary .Release.Name (print "gpuslice-" .Release.Name) (hasPrefix "gpuslice" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "gpuslice.labels" -}}
app.kubernetes.io/name: gpuslice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "gpuslice.selector" -}}
app.kubernetes.io/name: gpuslice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end }}

{{- define "gpuslice.image" -}}
{{- required "image.repository is not set. Build the Containerfile, push the image to a registry that the nodes can reach, and add: --set image.repository=REGISTRY/gpuslice" .Values.image.repository -}}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end }}

{{- define "gpuslice.pullSecrets" -}}
{{- $references := list -}}
{{- range .Values.image.pullSecrets }}{{ $references = append $references (dict "name" .) }}{{ end -}}
{{- toJson $references -}}
{{- end }}

{{- define "gpuslice.containerSecurity" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{- define "gpuslice.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (print (include "gpuslice.name" .) "-tls") -}}
{{- end }}

{{/* The key of that Secret that holds the CA's certificate, if any does. */}}
{{- define "gpuslice.caKey" -}}
{{- if .Values.tls.existingSecret }}{{ .Values.tls.caKey }}{{ else }}ca.crt{{ end -}}
{{- end }}

{{- define "gpuslice.claim" -}}
{{- .Values.store.existingClaim | default (print (include "gpuslice.name" .) "-store") -}}
{{- end }}

{{- define "gpuslice.url" -}}
{{- .Values.server.url | default (printf "https://%s.%s.svc:%d" (include "gpuslice.name" .) .Release.Namespace (int .Values.service.port)) -}}
{{- end }}

{{- define "gpuslice.jobNamespace" -}}
{{- .Values.jobs.namespace | default (print (include "gpuslice.name" .) "-jobs") -}}
{{- end }}

{{- define "gpuslice.helperNamespace" -}}
{{- $name := .Values.helpers.namespace | default (print (include "gpuslice.name" .) "-helpers") -}}
{{- if eq $name .Release.Namespace -}}
{{- fail (printf "helpers.namespace cannot be the release's own, %s: it allows privileged pods, and an uninstall deletes it." $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* All in which there may be jobs, between spaces. */}}
{{- define "gpuslice.jobNamespaces" -}}
{{- $names := append (values .Values.jobs.projectNamespaces) (include "gpuslice.jobNamespace" .) | compact | uniq | sortAlpha -}}
{{- if has .Release.Namespace $names -}}
{{- fail (printf "Jobs cannot run in %s, the release's own namespace: any user could mount the server's TLS key and store. Choose another in jobs.namespace or jobs.projectNamespaces." .Release.Namespace) -}}
{{- end -}}
{{- if has (include "gpuslice.helperNamespace" .) $names -}}
{{- fail (printf "Jobs cannot run in %s, the helpers' namespace, which allows privileged pods. Choose another in jobs.namespace or jobs.projectNamespaces." (include "gpuslice.helperNamespace" .)) -}}
{{- end -}}
{{- join " " $names -}}
{{- end }}

{{/* Takes (list $ NAMESPACE). Empty for one that somebody else made, which is used as it is. */}}
{{- define "gpuslice.ownsNamespace" -}}
{{- $root := first . -}}
{{- if $root.Values.createNamespaces -}}
{{- $found := lookup "v1" "Namespace" "" (last .) -}}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found -}}
{{- $home := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found -}}
{{- if or (not $found) (and (eq $owner $root.Release.Name) (eq $home $root.Release.Namespace)) }}yes{{ end -}}
{{- end -}}
{{- end }}

{{/* A Role, and its binding to the ServiceAccount of the same name in the release's namespace. */}}
{{- define "gpuslice.role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels: {{- include "gpuslice.labels" .root | nindent 4 }}
  annotations: {{ .annotations | default dict | toJson }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels: {{- include "gpuslice.labels" .root | nindent 4 }}
  annotations: {{ .annotations | default dict | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
