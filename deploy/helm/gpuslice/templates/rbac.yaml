{{- define "gpuslice.jobRules" }}
- {apiGroups: [""], resources: [pods], verbs: [create, delete, patch]}
- {apiGroups: [""], resources: [pods/exec, pods/attach], verbs: [get, create]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
- {apiGroups: [""], resources: [services], verbs: [list, watch, create, delete]}
- {apiGroups: [""], resources: [events], verbs: [list]}
{{- end }}
{{- define "gpuslice.helperRules" }}
- {apiGroups: [""], resources: [pods], verbs: [create, delete]}
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
- {apiGroups: [""], resources: [events], verbs: [list]}
{{- end }}
{{- define "gpuslice.leaseRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpuslice], verbs: {{ toJson . }}}
{{- end }}
{{- $name := include "gpuslice.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
# It reads all pods, to count what others use of each node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    resourceNames: [{{ .Values.jobs.runtimeClass | default "nvidia" | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- range include "gpuslice.jobNamespaces" . | splitList " " }}
{{- include "gpuslice.role" (dict "root" $ "name" $name "namespace" . "rules" (include "gpuslice.jobRules" $)) }}
{{- end }}
{{- include "gpuslice.role" (dict "root" . "name" $name "namespace" (include "gpuslice.helperNamespace" .) "rules" (include "gpuslice.helperRules" .)) }}
{{- include "gpuslice.role" (dict "root" . "name" $name "namespace" "kube-system" "rules" (include "gpuslice.leaseRules" (list "get" "create" "update"))) }}
