{{/*
The objects under generated/ are copies of config/, made by "make generate". The templates load them and apply the values.
*/}}

{{/* cordwood.emit writes an object as a document of this release. It takes (list $ object). */}}
{{- define "cordwood.emit" }}
{{- $root := index . 0 }}
{{- $object := index . 1 }}
{{- $labels := dict "app.kubernetes.io/part-of" "cordwood" "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $_ := merge $object.metadata (dict "labels" $labels) }}
{{- if not (hasPrefix "Cluster" $object.kind) }}
{{- $_ := merge $object.metadata (dict "namespace" $root.Release.Namespace) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}

{{/* cordwood.defaults is the operator's --defaults file. */}}
{{- define "cordwood.defaults" }}
{{- $pod := deepCopy (.Values.defaults.pod | default dict) }}
{{- if and .Values.imagePullSecrets (not (hasKey $pod "imagePullSecrets")) }}
{{- $_ := set $pod "imagePullSecrets" .Values.imagePullSecrets }}
{{- end }}
{{- toYaml (dict "pod" $pod "storage" (.Values.defaults.storage | default dict)) }}
{{- end }}
