{{/* What every pod's spec has. Takes (list $ VALUES), with the component's values. */}}
{{- define "wattsweep.podCommon" -}}
automountServiceAccountToken: false
# A Service named like one of our variables would otherwise set it.
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with (last .).nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with (last .).tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "wattsweep.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
image: {{ list .Values.image.repository $tag | join (hasPrefix "sha256:" $tag | ternary "@" ":") | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Runs files/NAME.sh with the container's args. Takes (list $ NAME). */}}
{{- define "wattsweep.script" -}}
command:
  - tini
  - --
  - sh
  - -euc
  - |
    {{- (first .).Files.Get (printf "files/%s.sh" (last .)) | trim | nindent 4 }}
  - {{ last . }}
{{- end }}

{{/* Takes the uid. Even as root it has no capability, and can open only what root owns. */}}
{{- define "wattsweep.unprivileged" -}}
securityContext:
  runAsNonRoot: {{ ne (int .) 0 }}
  runAsUser: {{ int . }}
  runAsGroup: {{ int . }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The driver's setters want SYS_ADMIN, which only root keeps. Takes further capabilities. */}}
{{- define "wattsweep.setsClocks" -}}
securityContext:
  runAsUser: 0
  runAsGroup: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
  capabilities:
    drop: [ALL]
    add: {{ prepend . "SYS_ADMIN" | toJson }}
{{- end }}

{{- define "wattsweep.nodeNameVariable" -}}
- name: NODE_NAME
  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
{{- end }}

{{/* Not a file, which the user who runs workloads could read. */}}
{{- define "wattsweep.tokenVariable" -}}
- name: WATTSWEEP_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "wattsweep.secretName" . | quote }}, key: auth_token}}
{{- end }}

{{/* For Ray's pods: a new token, or a new site config, replaces them. */}}
{{- define "wattsweep.rayAnnotations" -}}
{{- $token := ternary "" (include "wattsweep.token" .) (not (empty .Values.cluster.existingSecret)) -}}
{{- $sum := list $token .Values.agents.siteConfig | toJson | sha256sum -}}
annotations: {{ merge (dict "checksum/config" $sum) .Values.podAnnotations | toJson }}
{{- end }}

{{/* The labels by which NVIDIA's device plug-in finds its own nodes. */}}
{{- define "wattsweep.onGpuNodes" -}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
        - matchExpressions:
            - {key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}
{{- end }}

{{- define "wattsweep.journalVolume" -}}
- name: journal
  hostPath: {path: {{ .Values.journalHostPath | quote }}, type: DirectoryOrCreate}
{{- end }}

{{- define "wattsweep.siteVolume" -}}
- name: site
  configMap: {name: {{ include "wattsweep.name" . }}-site}
{{- end }}

{{/* By subPath, since the folder of a ConfigMap is open to all and would not be trusted. */}}
{{- define "wattsweep.siteMount" -}}
- {name: site, mountPath: /etc/wattsweep/site.toml, subPath: site.toml, readOnly: true}
{{- end }}

{{/* The folder, since the kubelet makes a new socket each time that it starts. */}}
{{- define "wattsweep.kubeletVolume" -}}
- name: pod-resources
  hostPath:
    path: {{ .Values.podResourcesHostPath | default "/var/lib/kubelet/pod-resources" | quote }}
    type: Directory
{{- end }}

{{- define "wattsweep.kubeletMount" -}}
- {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
{{- end }}
