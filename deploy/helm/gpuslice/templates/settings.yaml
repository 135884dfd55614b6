apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuslice.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
data:
  settings.json: | {{- include "gpuslice.settings" . | nindent 4 }}
  catalog.yaml: | {{- include "gpuslice.catalog" . | trim | nindent 4 }}
  catalog.names: | {{- include "gpuslice.catalogNames" . | trim | nindent 4 }}
  catalog.sh: | {{- .Files.Get "files/catalog.sh" | trim | nindent 4 }}
