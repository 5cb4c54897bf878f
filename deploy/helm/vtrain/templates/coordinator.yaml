{{- $name := include "vtrain.name" . -}}
{{- $own := .Values.coordinator -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "vtrain.metadata" (list . "" dict) }}
spec:
  # One process owns the database. Jobs train on while it is replaced.
  replicas: 1
  serviceName: {{ $name }}
  # Otherwise a pod that never gets ready blocks the upgrade that would mend it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "vtrain.coordinator" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vtrain.coordinator" . | nindent 8 }}
      annotations:
        # The coordinator reads these once.
        checksum/files: {{ print (include "vtrain.job" .) (toJson .Values.tls) | sha256sum }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      affinity: {{ toJson $own.affinity }}
      {{- with $own.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: coordinator
          image: "{{ $own.image.repository }}:{{ $own.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ $own.image.pullPolicy }}
          command: [vt-server]
          args:
            - --state=/var/lib/vtrain/state
            - --listen=0.0.0.0:{{ int $own.port }}
            - --metrics-listen=0.0.0.0:{{ int $own.metricsPort }}
            - --tls-cert=/etc/vtrain/tls/tls.crt
            - --tls-key=/etc/vtrain/tls/tls.key
            - --tls-ca=/etc/vtrain/tls/ca.crt
            - --tokens=/etc/vtrain/auth/tokens
            {{- range .Values.storage.roots }}
            - {{ include "vtrain.literal" (print "--root=" .) }}
            {{- end }}
            {{- range .Values.storage.readRoots }}
            - {{ include "vtrain.literal" (print "--read-root=" .) }}
            {{- end }}
            - --slots={{ int .Values.slots }}
            - --stop-grace-seconds={{ int .Values.workers.graceSeconds }}
            - --launcher=kubernetes
            - --name={{ .Release.Name }}
            - --service-account=/var/run/secrets/kubernetes.io/serviceaccount
            - --job-template=/etc/vtrain/job/job.json
            - --advertise={{ $own.advertise | default (printf "%s:%d" (include "vtrain.host" .) (int $own.port)) }}
            - --pod-workers={{ int .Values.workers.perPod }}
            - --placement-seconds={{ int .Values.workers.placementSeconds }}
            {{- with .Values.workers.gpuResource }}
            - --gpu-resource={{ . }}
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            {{- include "vtrain.caches" . | nindent 12 }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: {{ int $own.port }}}
            - {name: metrics, containerPort: {{ int $own.metricsPort }}}
          # The kubelet's gRPC probe cannot speak TLS.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            tcpSocket: {port: grpc}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext: {{ toJson .Values.securityContext }}
          resources: {{ toJson $own.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/vtrain}
            - {name: tls, mountPath: /etc/vtrain/tls, readOnly: true}
            - {name: auth, mountPath: /etc/vtrain/auth, readOnly: true}
            - {name: job, mountPath: /etc/vtrain/job, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.storage.mounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tls, secret: {secretName: {{ include "vtrain.tlsSecret" . | quote }}}}
        - {name: auth, secret: {secretName: {{ .Values.auth.existingSecret | default (print $name "-tokens") | quote }}}}
        - {name: job, configMap: {name: {{ $name }}-job}}
        - {name: tmp, emptyDir: {}}
        {{- range .Values.storage.volumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ $own.state.size }}}
        {{- with $own.state.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
