{{- /* No level short of privileged allows host paths, so host-paths.yaml then takes over. */}}
{{- $level := ternary .Values.jobs.podSecurity "privileged" (empty .Values.jobs.hostPaths) }}
{{- range include "gpuslice.jobNamespaces" . | splitList " " }}
{{- if include "gpuslice.ownsNamespace" (list $ .) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  labels:
    {{- include "gpuslice.labels" $ | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ $level }}
  annotations:
    # Users' claims and Secrets are in it.
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
{{- if include "gpuslice.ownsNamespace" (list . (include "gpuslice.helperNamespace" .)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "gpuslice.helperNamespace" . | quote }}
  labels:
    {{- include "gpuslice.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: privileged
{{- end }}
