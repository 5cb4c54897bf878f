{{- if .Values.auth.existingSecret }}
{{- if .Values.auth.tokens }}
{{- fail "auth.tokens has no effect with auth.existingSecret" }}
{{- end }}
{{- else }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (print (include "vtrain.name" .) "-admin")).data }}
{{- $token := print "vt_" (randAlphaNum 48) }}
{{- if $kept }}
{{- $token = b64dec $kept.token }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "vtrain.metadata" (list . "-admin" dict) }}
data:
  token: {{ b64enc $token }}
---
# The coordinator mounts only the hashes.
apiVersion: v1
kind: Secret
{{ include "vtrain.metadata" (list . "-tokens" dict) }}
data:
  tokens: {{ prepend .Values.auth.tokens (print (sha256sum $token) " admin admin") | join "\n" | b64enc }}
{{- end }}
