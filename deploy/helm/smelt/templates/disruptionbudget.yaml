apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "smelt.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "smelt.selector" . | nindent 4 }}
