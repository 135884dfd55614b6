{{- define "gpuslice.cleanupRules" }}
- {apiGroups: [""], resources: [pods, services], verbs: [deletecollection]}
{{- end }}
{{- $name := print (include "gpuslice.name" .) "-cleanup" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $namespaces := include "gpuslice.jobNamespaces" . | splitList " " }}
{{- /* The chart's own goes with the release, and takes its pods along. */}}
{{- if not (include "gpuslice.ownsNamespace" (list . (include "gpuslice.helperNamespace" .))) }}
{{- $namespaces = append $namespaces (include "gpuslice.helperNamespace" .) }}
{{- end }}
# Helm does not know of the pods that the server made. All of this exists only during an uninstall.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
{{- range $namespaces }}
{{- include "gpuslice.role" (dict "root" $ "name" $name "namespace" . "annotations" $hook "rules" (include "gpuslice.cleanupRules" $)) }}
{{- end }}
{{- include "gpuslice.role" (dict "root" . "name" $name "namespace" "kube-system" "annotations" $hook "rules" (include "gpuslice.leaseRules" (list "delete"))) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 240
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      securityContext: {{ toJson .Values.server.podSecurityContext }}
      imagePullSecrets: {{ include "gpuslice.pullSecrets" . }}
      nodeSelector: {{ toJson .Values.server.nodeSelector }}
      tolerations: {{ toJson .Values.server.tolerations }}
      containers:
        - name: cleanup
          image: {{ include "gpuslice.image" . | quote }}
          command: {{ concat (list "sh" "-c" (.Files.Get "files/cleanup.sh" | replace "$" "$$") "cleanup") $namespaces | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext: {{ include "gpuslice.containerSecurity" . }}
