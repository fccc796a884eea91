apiVersion: v1
kind: ServiceAccount
metadata: {{- include "smelt.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
automountServiceAccountToken: false
