{{- $labels := .Values.prometheus.labels }}
{{- if .Values.prometheus.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "wattsweep.metadata" (list . "pods" $labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "wattsweep.releaseLabels" . | nindent 6 }}
    # KubeRay gives a head a port named metrics, where nothing listens.
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [monitor, agent, sweep, server]}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .Values.prometheus.interval }}}
{{- end }}
{{- if .Values.prometheus.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "wattsweep.metadata" (list . "alerts" $labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.prometheus.rulesConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "wattsweep.metadata" (list . "alerts" $labels) | nindent 2 }}
data: {{- (.Files.Glob "files/alerts.yaml").AsConfig | nindent 2 }}
{{- end }}
