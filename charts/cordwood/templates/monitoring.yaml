{{- if .Values.monitoring.enabled }}
  {{- range $path, $_ := .Files.Glob "generated/prometheus/*" }}
    {{- $object := $.Files.Get $path | fromYaml }}
    {{- $_ := merge $object.metadata (dict "labels" (deepCopy ($.Values.monitoring.labels | default dict))) }}
    {{- if and $.Values.watchNamespaces $object.spec.namespaceSelector }}
      {{- $_ := set $object.spec "namespaceSelector" (dict "matchNames" $.Values.watchNamespaces) }}
    {{- end }}
    {{- include "cordwood.emit" (list $ $object) }}
  {{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
  {{- $metadata := dict "name" "cordwood-dashboard" "labels" (deepCopy (.Values.monitoring.dashboard.labels | default dict)) }}
  {{- $data := dict "cordwood.json" (.Files.Get "generated/dashboard.json") }}
  {{- include "cordwood.emit" (list $ (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" $data)) }}
{{- end }}
