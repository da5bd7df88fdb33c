{{- /* Helm never upgrades what is in a chart's crds/ directory, so the CRDs are templates, marked to be kept. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/kept/*" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
