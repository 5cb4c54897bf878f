{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "vtrain.metadata" (list . "" $monitoring.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "vtrain.instance" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: metrics, interval: {{ $monitoring.serviceMonitor.interval }}}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "vtrain.metadata" (list . "" $monitoring.prometheusRule.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "vtrain.metadata" (list $ (print "-board-" (base $path | trimSuffix ".json")) $monitoring.dashboards.labels) }}
data:
  vtrain-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
