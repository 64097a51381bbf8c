{{- define "wattsweep.agentPod" -}}
{{- $agents := .Values.agents -}}
{{- $hasGpus := gt (int $agents.gpusPerNode) 0 -}}
{{- $isRoot := and $hasGpus $agents.setClocks -}}
{{- $resources := deepCopy $agents.resources -}}
{{- if $hasGpus -}}
{{- $resources = merge (dict "limits" (dict $agents.gpuResource $agents.gpusPerNode)) $resources -}}
{{- end -}}
metadata:
  labels: {{- include "wattsweep.podLabels" (list . "agent") | nindent 4 }}
  {{- include "wattsweep.rayAnnotations" . | nindent 2 }}
spec:
  {{- include "wattsweep.podCommon" (list . $agents) | nindent 2 }}
  {{- if and $hasGpus .Values.runtimeClassName }}
  runtimeClassName: {{ .Values.runtimeClassName | quote }}
  {{- end }}
  {{- with $agents.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  terminationGracePeriodSeconds: {{ int $agents.terminationGracePeriodSeconds }}
  # An agent is known by its node's name, which is how a run finds it again in a new pod.
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "wattsweep.podLabels" (list . "agent") | nindent 14 }}
  containers:
    - name: agent
      {{- include "wattsweep.image" . | nindent 6 }}
      {{- if $isRoot }}
      {{- include "wattsweep.script" (list . "agent") | nindent 6 }}
      {{- else }}
      command: [tini, --, wattsweep, agent]
      {{- end }}
      args:
        - --join={{ include "wattsweep.headAddress" . }}
        - --name=$(NODE_NAME)
        - --run-as={{ int $agents.runAs }}
        - {{ printf "--workdir=%s" $agents.workdir | quote }}
        - --metrics={{ ternary "0.0.0.0:9410" "off" $hasGpus }}
        - --ready-file=/tmp/ready
      env:
        {{- include "wattsweep.nodeNameVariable" . | nindent 8 }}
        {{- include "wattsweep.tokenVariable" . | nindent 8 }}
        - {name: HOME, value: /tmp}
        {{- if $hasGpus }}
        # NVIDIA_VISIBLE_DEVICES is for the device plug-in to set.
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
        {{- else }}
        - {name: NVIDIA_VISIBLE_DEVICES, value: void}
        {{- end }}
        {{- range $agents.env }}
        - {{ toJson . }}
        {{- end }}
      {{- if $hasGpus }}
      ports:
        - {name: metrics, containerPort: 9410}
      startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 150}
      # Patient, and blind to the head and the GPUs: a restart costs the points in flight.
      livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10, failureThreshold: 12}
      {{- end }}
      readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, timeoutSeconds: 5}
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{ toJson $resources }}
      {{- if $isRoot }}
      # To start, watch and end workloads as another user.
      {{- $further := list "SETUID" "SETGID" "CHOWN" "DAC_OVERRIDE" "KILL" "SYS_PTRACE" }}
      {{- include "wattsweep.setsClocks" $further | nindent 6 }}
      {{- else }}
      {{- include "wattsweep.unprivileged" $agents.runAs | nindent 6 }}
      {{- end }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: shm, mountPath: /dev/shm}
        {{- if $hasGpus }}
        - {name: journal, mountPath: /var/lib/wattsweep, readOnly: {{ not $isRoot }}}
        {{- end }}
        {{- if $agents.siteConfig }}
        {{- include "wattsweep.siteMount" . | nindent 8 }}
        {{- end }}
        {{- range $agents.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ quote $agents.sharedMemory }}}}
    {{- if $hasGpus }}
    {{- include "wattsweep.journalVolume" . | nindent 4 }}
    {{- end }}
    {{- if $agents.siteConfig }}
    {{- include "wattsweep.siteVolume" . | nindent 4 }}
    {{- end }}
    {{- range $agents.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
