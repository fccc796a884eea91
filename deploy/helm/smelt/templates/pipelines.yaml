{{- if .Values.pipelines }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "smelt.metadata" . | nindent 2 }}
data:
  {{- range $name, $text := .Values.pipelines }}
  {{ $name }}.txtpb: {{ toJson $text }}
  {{- end }}
{{- end }}
