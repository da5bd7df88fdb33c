{{- range $path, $_ := .Files.Glob "generated/rbac/*" }}
  {{- $object := $.Files.Get $path | fromYaml }}
  {{- range $object.subjects }}
    {{- $_ := set . "namespace" $.Release.Namespace }}
  {{- end }}
  {{- if not (and $.Values.watchNamespaces (hasPrefix "Cluster" $object.kind)) }}
    {{- include "cordwood.emit" (list $ $object) }}
  {{- else }}
    {{- /* The cluster-wide role or binding becomes one in each namespace. */}}
    {{- range $.Values.watchNamespaces }}
      {{- $local := deepCopy $object }}
      {{- $_ := set $local "kind" (trimPrefix "Cluster" $object.kind) }}
      {{- $_ := set $local.metadata "namespace" . }}
      {{- with $local.roleRef }}{{ $_ := set . "kind" "Role" }}{{ end }}
      {{- include "cordwood.emit" (list $ $local) }}
    {{- end }}
    {{- /* What stays cluster-wide is the reading of Nodes, under a name that a second operator does not share. */}}
    {{- if $.Values.readNodes }}
      {{- $name := printf "cordwood-nodes-%s" $.Release.Namespace }}
      {{- $_ := set $object.metadata "name" $name }}
      {{- with $object.roleRef }}
        {{- $_ := set . "name" $name }}
      {{- else }}
        {{- $_ := set $object "rules" (list (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "get"))) }}
      {{- end }}
      {{- include "cordwood.emit" (list $ $object) }}
    {{- end }}
  {{- end }}
{{- end }}
