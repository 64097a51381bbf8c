{{- if .Values.monitor.enabled }}
{{- $monitor := .Values.monitor }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "wattsweep.metadata" (list . "monitor") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "wattsweep.podLabels" (list . "monitor") | nindent 6 }}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata:
      labels: {{- include "wattsweep.podLabels" (list . "monitor") | nindent 8 }}
      {{- if $monitor.simulate }}
      annotations: {{ toJson .Values.podAnnotations }}
      {{- else }}
      annotations: {{ include "wattsweep.driverAnnotations" (list . "monitor") }}
      {{- end }}
    spec:
      {{- include "wattsweep.podCommon" (list . $monitor) | nindent 6 }}
      {{- if not (or $monitor.nodeSelector $monitor.simulate) }}
      {{- include "wattsweep.onGpuNodes" . | nindent 6 }}
      {{- end }}
      {{- with and (not $monitor.simulate) (include "wattsweep.driverAccess" . | fromJson).runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: monitor
          {{- include "wattsweep.image" . | nindent 10 }}
          command: [tini, --, wattsweep, monitor]
          args:
            - --listen=0.0.0.0:9410
            - --name=$(NODE_NAME)
            {{- if $monitor.owners }}
            - --owners=kubelet
            {{- end }}
            {{- with $monitor.simulate }}
            - {{ printf "--simulate=%s" . | quote }}
            {{- end }}
          env:
            {{- include "wattsweep.nodeNameVariable" . | nindent 12 }}
            # It sees the GPUs without taking one from the scheduler, and gets NVML but not CUDA.
            - {name: NVIDIA_VISIBLE_DEVICES, value: {{ empty $monitor.simulate | ternary "all" "void" }}}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- if $monitor.hostPower }}
            # Container runtimes mask the counters in the container's own /sys.
            - {name: WATTSWEEP_SYSFS, value: /host/sys}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9410}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $monitor.resources }}
          {{- include "wattsweep.unprivileged" (empty (or $monitor.owners $monitor.hostPower) | ternary 10001 0) | nindent 10 }}
      {{- if not $monitor.simulate }}
          volumeMounts:
            - {name: journal, mountPath: /var/lib/wattsweep, readOnly: true}
            {{- if $monitor.owners }}
            {{- include "wattsweep.kubeletMount" . | nindent 12 }}
            {{- end }}
            {{- if $monitor.hostPower }}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            {{- end }}
      volumes:
        {{- if $monitor.hostPower }}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        {{- end }}
        {{- include "wattsweep.journalVolume" . | nindent 8 }}
        {{- if $monitor.owners }}
        {{- include "wattsweep.kubeletVolume" . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}
