{{- if and .Values.jobs.hostPaths (ne .Values.jobs.podSecurity "privileged") }}
{{- if or (eq .Values.jobs.podSecurity "restricted") (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "jobs.hostPaths needs jobs.podSecurity=privileged or, from Kubernetes 1.30 on, baseline." }}
{{- end }}
{{- $roots := list }}
{{- range .Values.jobs.hostPaths }}
{{- $roots = append $roots (regexReplaceAll "/*(:r[ow])?$" . "" | printf "%s/") }}
{{- end }}
# Keeps the rest of a node closed to jobs, in namespaces that Pod Security had to open for host paths.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "gpuslice.name" . }}-jobs
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - message: a job's pod may not have hostPID, hostIPC or hostNetwork
      expression: >-
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) &&
        !object.spec.?hostNetwork.orValue(false)
    - message: a job's containers may not be privileged, or add capabilities
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).all(c,
          !c.?securityContext.?privileged.orValue(false) &&
          c.?securityContext.?capabilities.?add.orValue([]).size() == 0)
    - message: a job's host paths must be among jobs.hostPaths
      expression: >-
        object.spec.?volumes.orValue([]).all(v, !has(v.hostPath) ||
          {{ toJson $roots }}.exists(root, (v.hostPath.path + "/").startsWith(root)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "gpuslice.name" . }}-jobs
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
spec:
  policyName: {{ include "gpuslice.name" . }}-jobs
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        app.kubernetes.io/name: gpuslice
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ include "gpuslice.jobNamespaces" . | splitList " " | toJson }}
{{- end }}
