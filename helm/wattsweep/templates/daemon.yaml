{{- if (.Values.daemon | default dict).enabled }}
{{- $namespaces := .Values.daemon.profileNamespaces }}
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
      {{- if $namespaces }}
      serviceAccountName: {{ include "wattsweep.name" . }}-daemon
      {{- end }}
      containers:
        - name: daemon
          {{- include "wattsweep.image" . | nindent 10 }}
          # As a subreaper, since with hostPID it is not process 1.
          command: [tini, -s, --, wattsweep, daemon, --owners, process]
          {{- if $namespaces }}
          args: [--pods, --name=$(NODE_NAME)]
          {{- end }}
          env:
            {{- if $namespaces }}
            {{- include "wattsweep.nodeNameVariable" . | nindent 12 }}
            {{- end }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.daemon.resources }}
          {{- include "wattsweep.setsClocks" list | nindent 10 }}
          volumeMounts:
            - {name: journal, mountPath: /var/lib/wattsweep}
            {{- include "wattsweep.siteMount" . | nindent 12 }}
            {{- if $namespaces }}
            {{- include "wattsweep.kubeletMount" . | nindent 12 }}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
      volumes:
        {{- if $namespaces }}
        {{- include "wattsweep.kubeletVolume" . | nindent 8 }}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
        {{- include "wattsweep.journalVolume" . | nindent 8 }}
        {{- include "wattsweep.siteVolume" . | nindent 8 }}
{{- end }}
