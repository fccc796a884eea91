apiVersion: v1
kind: Service
metadata: {{- include "smelt.metadata" . | nindent 2 }}
spec:
  selector: {{- include "smelt.selector" . | nindent 4 }}
  ports:
    - { name: grpc, port: 7433, targetPort: grpc }
    - { name: metrics, port: 7434, targetPort: metrics }
