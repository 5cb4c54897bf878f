apiVersion: v1
kind: ConfigMap
{{ include "vtrain.metadata" (list . "-job" dict) }}
data:
  job.json: |
    {{- include "vtrain.job" . | fromYaml | toPrettyJson | nindent 4 }}
