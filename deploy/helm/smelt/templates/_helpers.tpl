{{- define "smelt.name" -}}
{{- contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "smelt.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "smelt.metadata" -}}
name: {{ include "smelt.name" . }}
labels:
  {{- include "smelt.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "smelt.args" -}}
{{- $access := .Values.access }}
{{- $s3 := .Values.store.s3 }}
{{- if not (or $access.tokenSecret $access.mutualTls $access.allowAnonymous) }}
{{- fail "set access.tokenSecret, access.mutualTls or access.allowAnonymous" }}
{{- end }}
{{- if and $access.mutualTls (not $access.tlsSecret) }}
{{- fail "access.mutualTls needs access.tlsSecret" }}
{{- end }}
{{- if and (not $s3.url) (or .Values.autoscaling.enabled (gt (int .Values.replicas) 1)) }}
{{- fail "several replicas need store.s3.url, through which they share blobs" }}
{{- end -}}
- --drain-seconds={{ .Values.drainSeconds }}
- --grace-seconds={{ int64 .Values.jobs.graceSeconds }}
- --record-seconds={{ int64 .Values.jobs.recordSeconds }}
- --store-capacity={{ .Values.store.capacity }}
- --max-bytes-per-identity={{ .Values.store.capacity }}
{{- if $s3.url }}
- --store={{ $s3.url }}
- --s3-checksums={{ $s3.checksums }}
{{- end }}
{{- if $s3.endpoint }}
- --s3-endpoint={{ $s3.endpoint }}
{{- end }}
{{- if $s3.pathStyle }}
- --s3-path-style
{{- end }}
{{- if $access.tokenSecret }}
- --token-file=/etc/smelt/tokens/tokens
{{- end }}
{{- if $access.tlsSecret }}
- --tls-cert=/etc/smelt/tls/tls.crt
- --tls-key=/etc/smelt/tls/tls.key
{{- end }}
{{- if $access.mutualTls }}
- --tls-client-ca=/etc/smelt/tls/ca.crt
{{- end }}
{{- if $access.allowAnonymous }}
- --allow-anonymous
{{- end }}
{{- range $access.admins }}
- {{ printf "--admin=%s" . | quote }}
{{- end }}
{{- if .Values.pluginVolume }}
- --plugin-dir=/etc/smelt/plugins
{{- end }}
{{- if .Values.pipelines }}
- --pipeline-dir=/etc/smelt/pipelines
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
