{{/* What the coordinator makes each attempt's Job from. */}}
{{- define "vtrain.job" -}}
{{- $workers := .Values.workers -}}
{{- $labels := merge (include "vtrain.worker" . | fromYaml) $workers.labels -}}
{{- $pod := include "vtrain.workerPod" . | fromYaml -}}
{{- range $key, $_ := $workers.podSpec -}}
{{- if hasKey $pod $key -}}
{{- fail (printf "workers.podSpec.%s: the chart sets this from its other values" $key) -}}
{{- end -}}
{{- end -}}
metadata:
  labels:
    {{- toYaml $labels | nindent 4 }}
    {{- with $workers.kueueQueue }}
    kueue.x-k8s.io/queue-name: {{ quote . }}
    {{- end }}
spec:
  # The coordinator deletes each Job. This is for those that outlive it, and waits a week.
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ toJson $workers.annotations }}
    spec: {{ merge $pod $workers.podSpec | toJson }}
{{- end -}}

{{- define "vtrain.workerPod" -}}
{{- $workers := .Values.workers -}}
{{- /* Without a limit, a job that outgrows its memory takes it from the machine's other pods. */ -}}
{{- $resources := deepCopy $workers.resources -}}
{{- with dig "requests" "memory" "" $resources -}}
{{- $resources = merge $resources (dict "limits" (dict "memory" .)) -}}
{{- end -}}
{{- /* As fsGroup, it would have the kubelet re-own every file of a dataset. */ -}}
{{- $security := omit .Values.podSecurityContext "fsGroup" "fsGroupChangePolicy" -}}
{{- with .Values.podSecurityContext.fsGroup -}}
{{- $_ := set $security "supplementalGroups" (append ($security.supplementalGroups | default list) .) -}}
{{- end -}}
serviceAccountName: {{ include "vtrain.name" . }}-worker
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: {{ int $workers.graceSeconds }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext: {{ toJson $security }}
nodeSelector: {{ toJson $workers.nodeSelector }}
tolerations: {{ toJson $workers.tolerations }}
affinity: {{ toJson $workers.affinity }}
containers:
  - name: worker
    image: "{{ $workers.image.repository }}:{{ $workers.image.tag | default .Chart.AppVersion }}"
    imagePullPolicy: {{ $workers.image.pullPolicy }}
    securityContext: {{ toJson .Values.securityContext }}
    resources: {{ toJson $resources }}
    env: {{ concat (include "vtrain.caches" . | fromYamlArray) $workers.env | toJson }}
    envFrom: {{ toJson $workers.envFrom }}
    volumeMounts:
      - {name: shm, mountPath: /dev/shm}
      - {name: tmp, mountPath: /tmp}
      {{- range concat .Values.storage.mounts $workers.mounts }}
      - {{ toJson . }}
      {{- end }}
volumes:
  - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ $workers.sharedMemory }}}}
  - {name: tmp, emptyDir: {}}
  {{- range concat .Values.storage.volumes $workers.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}
