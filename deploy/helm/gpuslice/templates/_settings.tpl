{{/* The file for --cluster-settings. */}}
{{- define "gpuslice.settings" -}}
{{- $jobs := .Values.jobs -}}
{{- $template := deepCopy $jobs.podTemplate -}}
{{- $spec := $template.spec | default dict -}}
{{- with $jobs.nodeSelector -}}
{{- $_ := set $spec "nodeSelector" (merge (dict) . ($spec.nodeSelector | default dict)) -}}
{{- end -}}
{{- with $jobs.tolerations -}}
{{- $_ := set $spec "tolerations" (concat ($spec.tolerations | default list) .) -}}
{{- end -}}
{{- with include "gpuslice.pullSecrets" . | fromJsonArray -}}
{{- $_ := set $spec "imagePullSecrets" (concat ($spec.imagePullSecrets | default list) . | uniq) -}}
{{- end -}}
{{- $_ := set $template "spec" $spec -}}
{{- $settings := dict
    "namespace" (include "gpuslice.jobNamespace" .)
    "helper_namespace" (include "gpuslice.helperNamespace" .)
    "project_namespaces" $jobs.projectNamespaces
    "image" (include "gpuslice.image" .)
    "default_image" $jobs.defaultImage
    "runtime_class" $jobs.runtimeClass
    "device_prefix" $jobs.devicePrefix
    "server_url" (include "gpuslice.url" .)
    "server_ca_file" (ternary "" "/etc/gpuslice/tls/ca.crt" (empty (include "gpuslice.caKey" .)))
    "host_paths" $jobs.hostPaths
    "pod_template" $template
    "node_patience" $jobs.nodePatience
    "autoscaled_pools" $jobs.autoscaledPools -}}
{{- toPrettyJson $settings -}}
{{- end }}

{{/* The file for `gpuslice apply -f`. */}}
{{- define "gpuslice.catalog" -}}
{{- range $kind := list "Target" "Config" }}
{{- range $name, $fields := get $.Values (print (lower $kind) "s") }}
{{- if kindIs "map" $fields }}
---
{{ merge (dict "kind" $kind "name" $name) $fields | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* A line for each of them, in the order in which they could be deleted. */}}
{{- define "gpuslice.catalogNames" -}}
{{- range $kind := list "config" "target" }}
{{- range $name, $fields := get $.Values (print $kind "s") }}
{{- if kindIs "map" $fields }}
{{ $kind }} {{ ternary "" (print (or $fields.namespace "default") "/") (contains "/" $name) }}{{ $name }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
