{{- $deployment := .Files.Get "generated/manager/deployment-cordwood-operator.yaml" | fromYaml }}
{{- $template := $deployment.spec.template }}
{{- $container := first $template.spec.containers }}
{{- $own := .Values.operator }}

{{- $released := printf "%s:%s" (regexReplaceAll ":[^:/]*$" $container.image "") .Chart.AppVersion }}
{{- $_ := set $container "image" (.Values.image | default $released) }}
{{- $args := append $container.args (printf "--max-concurrent-upgrades=%d" (int .Values.maxConcurrentUpgrades)) }}
{{- with .Values.watchNamespaces }}{{ $args = append $args (printf "--namespaces=%s" (join "," .)) }}{{ end }}
{{- if .Values.openshift }}{{ $args = append $args "--omit-user-ids" }}{{ end }}
{{- $_ := set $container "args" $args }}
{{- with $own.resources }}{{ $_ := set $container "resources" . }}{{ end }}

{{- $_ := set $deployment.spec "replicas" (int $own.replicas) }}
{{- with .Values.imagePullSecrets }}{{ $_ := set $template.spec "imagePullSecrets" . }}{{ end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with get $own $field }}{{ $_ := set $template.spec $field . }}{{ end }}
{{- end }}

{{- /* The operator reads its defaults once, so a change must restart it. */}}
{{- $defaults := include "cordwood.defaults" . }}
{{- $_ := merge $template.metadata (dict "annotations" (dict "checksum/defaults" (sha256sum $defaults))) }}
{{- $_ := merge $template.metadata (deepCopy (pick $own "labels" "annotations")) }}

{{- include "cordwood.emit" (list $ (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" (dict "name" "cordwood-defaults") "data" (dict "defaults.yaml" $defaults))) }}
{{- include "cordwood.emit" (list $ $deployment) }}
