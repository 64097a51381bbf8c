{{- /* `helm upgrade --reuse-values` brings no default for a value that is new. */}}
{{- $govern := .Values.govern | default dict }}
{{- if $govern.enabled }}
{{- $site := .Values.agents.siteConfig }}
{{- $port := $govern.port | default 8000 | int }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "wattsweep.metadata" (list . "server") | nindent 2 }}
spec:
  replicas: {{ hasKey $govern "replicas" | ternary $govern.replicas 1 | int }}
  selector:
    matchLabels: {{- include "wattsweep.podLabels" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wattsweep.podLabels" (list . "server") | nindent 8 }}
      annotations: {{ include "wattsweep.driverAnnotations" (list . "govern") }}
    spec:
      {{- include "wattsweep.podCommon" (list . $govern) | nindent 6 }}
      {{- with (include "wattsweep.driverAccess" . | fromJson).runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      terminationGracePeriodSeconds: 90
      containers:
        - {{ merge (deepCopy $govern.server) (dict "name" "server") | toJson }}
        - name: govern
          {{- include "wattsweep.image" . | nindent 10 }}
          {{- include "wattsweep.script" (list . "govern") | nindent 10 }}
          args:
            - --metric-url=http://127.0.0.1:{{ $port }}/metrics
            - --metrics=0.0.0.0:9411
            {{- range $govern.slo }}
            - {{ printf "--slo=%s" . | quote }}
            {{- end }}
            {{- range $govern.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD, value: "{{ .Release.Namespace }}/$(POD_NAME)"}
            - {name: HOME, value: /tmp}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          # It has no probes, since the server's readiness must not depend on it.
          ports:
            - {name: metrics, containerPort: 9411}
          resources: {{ $govern.resources | default dict | toJson }}
          {{- include "wattsweep.setsClocks" list | nindent 10 }}
          volumeMounts:
            - {name: wattsweep-tmp, mountPath: /tmp}
            - {name: journal, mountPath: /var/lib/wattsweep}
            {{- include "wattsweep.kubeletMount" . | nindent 12 }}
            {{- if $site }}
            {{- include "wattsweep.siteMount" . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: wattsweep-tmp, emptyDir: {}}
        {{- include "wattsweep.journalVolume" . | nindent 8 }}
        {{- include "wattsweep.kubeletVolume" . | nindent 8 }}
        {{- if $site }}
        {{- include "wattsweep.siteVolume" . | nindent 8 }}
        {{- end }}
        {{- range $govern.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "wattsweep.metadata" (list . "server") | nindent 2 }}
spec:
  selector: {{- include "wattsweep.podLabels" (list . "server") | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}}
{{- if .Values.networkPolicy.enabled }}
---
# The release's other policy would close the server's port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "wattsweep.metadata" (list . "server") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "wattsweep.podLabels" (list . "server") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ $port }}}]
{{- end }}
{{- end }}
