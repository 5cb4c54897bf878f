apiVersion: v1
kind: ServiceAccount
{{ include "vtrain.metadata" (list . "" dict) }}
---
# Workers never call the API server. This is for what a cloud binds to an account.
apiVersion: v1
kind: ServiceAccount
{{ include "vtrain.metadata" (list . "-worker" dict) }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "vtrain.metadata" (list . "" dict) }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, watch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  # Each attempt's token. It goes with the Job that owns it.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  # To say why a quota or a policy refuses a Job's pods.
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "vtrain.metadata" (list . "" dict) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "vtrain.name" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "vtrain.name" . }}, namespace: {{ .Release.Namespace | quote }}}
