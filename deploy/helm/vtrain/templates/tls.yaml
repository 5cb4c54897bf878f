{{- if .Values.tls.existingSecret }}
{{- if or .Values.tls.names .Values.tls.addresses }}
{{- fail "tls.names and tls.addresses have no effect with tls.existingSecret" }}
{{- end }}
{{- else }}
{{- $name := include "vtrain.name" . }}
{{- /* An upgrade keeps the authority, which clients and running workers trust. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (print $name "-ca")).data }}
{{- $authority := "" }}
{{- if $kept }}
{{- $authority = buildCustomCert (index $kept "tls.crt") (index $kept "tls.key") }}
{{- else }}
{{- $authority = genCA (print $name "-ca") 3650 }}
{{- end }}
{{- $names := concat (list (include "vtrain.host" .) (print $name "." .Release.Namespace) $name "localhost") .Values.tls.names }}
{{- $addresses := prepend .Values.tls.addresses "127.0.0.1" }}
{{- with regexReplaceAll ":[0-9]+$" .Values.coordinator.advertise "" | trimAll "[]" }}
{{- if regexMatch "^[0-9.]+$|:" . }}
{{- $addresses = append $addresses . }}
{{- else }}
{{- $names = append $names . }}
{{- end }}
{{- end }}
{{- $own := genSignedCert $name (uniq $addresses) (uniq $names) 3650 $authority }}
apiVersion: v1
kind: Secret
{{ include "vtrain.metadata" (list . "-ca" dict) }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $authority.Cert }}
  tls.key: {{ b64enc $authority.Key }}
---
apiVersion: v1
kind: Secret
{{ include "vtrain.metadata" (list . "-tls" dict) }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $own.Cert }}
  tls.key: {{ b64enc $own.Key }}
  ca.crt: {{ b64enc $authority.Cert }}
{{- end }}
