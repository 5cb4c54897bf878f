{{- if .Values.networkPolicy.enabled }}
# The rendezvous store, Gloo and NCCL have no authentication, and choose their own ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "vtrain.metadata" (list . "-workers" dict) }}
spec:
  podSelector:
    matchLabels: {{- include "vtrain.worker" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "vtrain.worker" . | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "vtrain.metadata" (list . "" dict) }}
spec:
  podSelector:
    matchLabels: {{- include "vtrain.coordinator" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: grpc}]
      {{- with .Values.networkPolicy.clients }}
      from:
        - podSelector:
            matchLabels: {{- include "vtrain.worker" $ | nindent 14 }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: metrics}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
