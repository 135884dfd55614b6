{{- if not .Values.store.existingClaim }}
# Not a volumeClaimTemplate, whose size an upgrade could not change.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "gpuslice.claim" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.store.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.store.size }}}
{{- end }}
