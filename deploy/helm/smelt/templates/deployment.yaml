{{- /* Read-only volumes, each mounted at /etc/smelt/NAME. */}}
{{- $settings := dict }}
{{- with .Values.access.tokenSecret }}{{ $_ := set $settings "tokens" (dict "secret" (dict "secretName" .)) }}{{ end }}
{{- with .Values.access.tlsSecret }}{{ $_ := set $settings "tls" (dict "secret" (dict "secretName" .)) }}{{ end }}
{{- with .Values.pluginVolume }}{{ $_ := set $settings "plugins" . }}{{ end }}
{{- if .Values.pipelines }}{{ $_ := set $settings "pipelines" (dict "configMap" (dict "name" (include "smelt.name" .))) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "smelt.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "smelt.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "smelt.selector" . | nindent 8 }}
      annotations:
        checksum/pipelines: {{ toJson .Values.pipelines | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "smelt.name" . }}
      # Kubernetes would name its variables after the service, and might take SMELTD_* or SMELT_*.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: smeltd
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: {{- include "smelt.args" . | nindent 12 }}
          {{- with .Values.store.s3.region }}
          env:
            - { name: AWS_REGION, value: {{ quote . }} }
          {{- end }}
          {{- with .Values.store.s3.credentialsSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: grpc, containerPort: 7433 }
            - { name: metrics, containerPort: 7434 }
          # Plain HTTP, so these work under mutual TLS too.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 1
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /var/lib/smelt }
            {{- range $name, $_ := $settings }}
            - { name: {{ $name }}, mountPath: /etc/smelt/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        - name: store
          {{- toYaml .Values.store.volume | nindent 10 }}
        {{- range $name, $source := $settings }}
        - name: {{ $name }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
