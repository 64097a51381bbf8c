{{- /* To list pods would show every pod's variables. So it may only get one, and only where invited. */}}
{{- $daemon := .Values.daemon | default dict }}
{{- if and $daemon.enabled $daemon.profileNamespaces }}
{{- $account := printf "%s-daemon" (include "wattsweep.name" .) }}
{{- $role := printf "%s.%s" $account .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "wattsweep.metadata" (list . "daemon") | nindent 2 }}
{{- range $daemon.profileNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ quote . }}
  labels: {{- include "wattsweep.releaseLabels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  namespace: {{ quote . }}
  labels: {{- include "wattsweep.releaseLabels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
