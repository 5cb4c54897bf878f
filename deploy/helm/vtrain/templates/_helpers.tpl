{{/* A StatefulSet's name must leave room for a revision's hash within 63 characters. */}}
{{- define "vtrain.name" -}}
{{- ternary .Release.Name (printf "%s-vtrain" .Release.Name) (contains "vtrain" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{- define "vtrain.instance" -}}
app.kubernetes.io/name: vtrain
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "vtrain.coordinator" -}}
{{ include "vtrain.instance" . }}
app.kubernetes.io/component: coordinator
{{- end -}}

{{- define "vtrain.worker" -}}
{{ include "vtrain.instance" . }}
app.kubernetes.io/component: worker
{{- end -}}

{{- define "vtrain.labels" -}}
{{ include "vtrain.instance" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes (list ROOT SUFFIX MORE_LABELS). */}}
{{- define "vtrain.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "vtrain.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{ merge (include "vtrain.labels" $root | fromYaml) (index . 2) | toJson }}
{{- end -}}

{{- define "vtrain.host" -}}
{{ include "vtrain.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "vtrain.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "vtrain.name" .)) }}
{{- end -}}

{{/* The kubelet would replace $(NAME) in an argument or a variable's value. */}}
{{- define "vtrain.literal" -}}
{{ . | replace "$" "$$" | toJson }}
{{- end -}}

{{- define "vtrain.caches" -}}
- {name: HOME, value: /tmp}
- {name: XDG_CACHE_HOME, value: {{ include "vtrain.literal" .Values.storage.cache }}}
{{- end -}}
