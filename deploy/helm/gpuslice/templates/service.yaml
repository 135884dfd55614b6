{{- $service := .Values.service }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gpuslice.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
  annotations: {{ toJson $service.annotations }}
spec:
  type: {{ $service.type }}
  {{- with $service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  # There is no other pod to turn to, and a mistake in a config must not cut users off from this one.
  publishNotReadyAddresses: true
  selector: {{- include "gpuslice.selector" . | nindent 4 }}
  ports:
    - name: https
      appProtocol: https
      port: {{ int $service.port }}
      targetPort: https
      {{- if and $service.nodePort (ne $service.type "ClusterIP") }}
      nodePort: {{ int $service.nodePort }}
      {{- end }}
