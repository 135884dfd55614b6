{{- $name := include "gpuslice.name" . }}
{{- $server := .Values.server }}
{{- $checksum := list (include "gpuslice.settings" .) (include "gpuslice.catalog" .) (.Files.Get "files/catalog.sh") | toJson | sha256sum }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  # In order, a pod that a bad value keeps from being ready would never be replaced.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "gpuslice.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "gpuslice.selector" . | fromYaml) $server.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/settings" $checksum "kubectl.kubernetes.io/default-container" "server") $server.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service called gpuslice would set GPUSLICE_PORT.
      enableServiceLinks: false
      securityContext: {{ toJson $server.podSecurityContext }}
      {{- if .Values.image.pullSecrets }}
      imagePullSecrets: {{ include "gpuslice.pullSecrets" . }}
      {{- end }}
      {{- range list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if get $server . }}
      {{ . }}: {{ get $server . | toJson }}
      {{- end }}
      {{- end }}
      containers:
        - name: server
          image: {{ include "gpuslice.image" . | quote }}
          command:
            - gpuslice
            - server
            - run
            - --in-cluster
            - --cluster-settings=/etc/gpuslice/chart/settings.json
            - --listen=:8443
            - --tls-cert=/etc/gpuslice/tls/tls.crt
            - --tls-key=/etc/gpuslice/tls/tls.key
          env:
            # The volume's top belongs to root, and the server wants a folder of its own.
            - {name: GPUSLICE_HOME, value: /store/gpuslice}
            {{- range $server.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
          # It answers once it has the cluster's Lease, and has read the nodes and pods.
          startupProbe:
            exec: {command: [gpuslice, server, status]}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            exec: {command: [gpuslice, server, status]}
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [gpuslice, server, status]}
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 4
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $server.resources }}
          securityContext: {{ include "gpuslice.containerSecurity" . }}
          volumeMounts:
            - {name: store, mountPath: /store}
            - {name: chart, mountPath: /etc/gpuslice/chart, readOnly: true}
            - {name: tls, mountPath: /etc/gpuslice/tls, readOnly: true}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: server-tmp, mountPath: /tmp}
        - name: catalog
          image: {{ include "gpuslice.image" . | quote }}
          command: [sh, /etc/gpuslice/chart/catalog.sh]
          env:
            - {name: GPUSLICE_HOME, value: /store/gpuslice}
          startupProbe:
            exec: {command: [test, -e, /tmp/applied]}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 600
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 256Mi}
          securityContext: {{ include "gpuslice.containerSecurity" . }}
          volumeMounts:
            - {name: store, mountPath: /store}
            - {name: chart, mountPath: /etc/gpuslice/chart, readOnly: true}
            - {name: catalog-tmp, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: {{ include "gpuslice.claim" . | quote }}}
        - name: chart
          configMap: {name: {{ $name }}}
        - name: tls
          secret:
            secretName: {{ include "gpuslice.tlsSecret" . | quote }}
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
              {{- with include "gpuslice.caKey" . }}
              - {key: {{ quote . }}, path: ca.crt}
              {{- end }}
        # As Kubernetes would mount it, but for one container, and with a token that really expires.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: {{ int $server.tokenSeconds }}}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
        - {name: server-tmp, emptyDir: {}}
        - {name: catalog-tmp, emptyDir: {}}
