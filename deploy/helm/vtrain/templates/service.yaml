apiVersion: v1
kind: Service
{{ include "vtrain.metadata" (list . "" dict) }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "vtrain.coordinator" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ int .Values.coordinator.port }}, targetPort: grpc}
---
# Apart, so that a LoadBalancer for the API does not publish the metrics, which need no token.
apiVersion: v1
kind: Service
{{ include "vtrain.metadata" (list . "-metrics" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  selector: {{- include "vtrain.coordinator" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.coordinator.metricsPort }}, targetPort: metrics}
