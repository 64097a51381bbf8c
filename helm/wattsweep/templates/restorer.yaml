{{- if .Values.restorer.enabled }}
{{- $site := .Values.agents.siteConfig }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "wattsweep.metadata" (list . "restorer") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "wattsweep.podLabels" (list . "restorer") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wattsweep.podLabels" (list . "restorer") | nindent 8 }}
      {{- $annotations := include "wattsweep.driverAnnotations" (list . "restorer") | fromJson }}
      annotations: {{ merge (dict "checksum/config" (sha256sum $site)) $annotations | toJson }}
    spec:
      {{- include "wattsweep.podCommon" (list . .Values.agents) | nindent 6 }}
      {{- if not .Values.agents.nodeSelector }}
      {{- include "wattsweep.onGpuNodes" . | nindent 6 }}
      {{- end }}
      {{- with (include "wattsweep.driverAccess" . | fromJson).runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: restorer
          {{- include "wattsweep.image" . | nindent 10 }}
          {{- include "wattsweep.script" (list . "restorer") | nindent 10 }}
          env:
            - {name: PERIOD_S, value: {{ .Values.restorer.periodSeconds | int | quote }}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          # Not ready without a driver, nor while a GPU cannot be put back.
          readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.restorer.resources }}
          {{- include "wattsweep.setsClocks" list | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: journal, mountPath: /var/lib/wattsweep}
            {{- if $site }}
            {{- include "wattsweep.siteMount" . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- include "wattsweep.journalVolume" . | nindent 8 }}
        {{- if $site }}
        {{- include "wattsweep.siteVolume" . | nindent 8 }}
        {{- end }}
{{- end }}
