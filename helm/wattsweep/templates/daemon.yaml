{{- if (.Values.daemon | default dict).enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "wattsweep.metadata" (list . "daemon") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "wattsweep.podLabels" (list . "daemon") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wattsweep.podLabels" (list . "daemon") | nindent 8 }}
      {{- $annotations := include "wattsweep.driverAnnotations" (list . "daemon") | fromJson }}
      {{- $sum := sha256sum .Values.agents.siteConfig }}
      annotations: {{ merge (dict "checksum/config" $sum) $annotations | toJson }}
    spec:
      {{- include "wattsweep.podCommon" (list . .Values.agents) | nindent 6 }}
      {{- if not .Values.agents.nodeSelector }}
      {{- include "wattsweep.onGpuNodes" . | nindent 6 }}
      {{- end }}
      {{- with (include "wattsweep.driverAccess" . | fromJson).runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      # The driver lists a GPU's processes by the host's ids, and the daemon must see whose they are.
      hostPID: true
      containers:
        - name: daemon
          {{- include "wattsweep.image" . | nindent 10 }}
          # As a subreaper, since with hostPID it is not process 1.
          command: [tini, -s, --, wattsweep, daemon, --owners, process]
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.daemon.resources }}
          {{- include "wattsweep.setsClocks" list | nindent 10 }}
          volumeMounts:
            - {name: journal, mountPath: /var/lib/wattsweep}
            {{- include "wattsweep.siteMount" . | nindent 12 }}
      volumes:
        {{- include "wattsweep.journalVolume" . | nindent 8 }}
        {{- include "wattsweep.siteVolume" . | nindent 8 }}
{{- end }}
