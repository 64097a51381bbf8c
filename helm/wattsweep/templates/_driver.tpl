{{/*
How the monitor and the restorer get the driver, since they request no GPU. As JSON: a
runtimeClassName, or nri and whether the Operator bars this namespace from it.
*/}}
{{- define "wattsweep.driverAccess" -}}
{{- /* `helm upgrade --reuse-values` brings no default for a value that is new. */ -}}
{{- $mode := .Values.gpuOperator | default "auto" -}}
{{- $access := dict "runtimeClassName" .Values.runtimeClassName "nri" (eq $mode "nri") -}}
{{- if eq $mode "cdi" -}}
{{- $_ := set $access "runtimeClassName" (.Values.runtimeClassName | default "nvidia") -}}
{{- end -}}
{{- $isNeeded := or (and .Values.monitor.enabled (not .Values.monitor.simulate)) .Values.restorer.enabled (.Values.daemon | default dict).enabled (.Values.govern | default dict).enabled -}}
{{- $hasOperator := .Capabilities.APIVersions.Has "nvidia.com/v1/ClusterPolicy" -}}
{{- $isAnnotated := toJson .Values.podAnnotations | contains "nvidia.cdi.k8s.io/" -}}
{{- if and (eq $mode "auto") (not .Values.runtimeClassName) (not $isAnnotated) $isNeeded $hasOperator -}}
{{- if not (include "wattsweep.monitorWorksUnaided" .) -}}
{{- /* Helm quotes this name if the user may not list ClusterPolicies. */ -}}
{{- $access = include "wattsweep.readClusterPolicy (to skip this, set gpuOperator to cdi, nri or none)" . | fromJson -}}
{{- end -}}
{{- end -}}
{{- toJson $access -}}
{{- end }}

{{/* The Operator's rule for its own pods. Without CDI, NVIDIA's runtime or hook serves every pod. */}}
{{- define "wattsweep.readClusterPolicy (to skip this, set gpuOperator to cdi, nri or none)" -}}
{{- $access := dict -}}
{{- with (lookup "nvidia.com/v1" "ClusterPolicy" "" "").items -}}
{{- $spec := (first .).spec -}}
{{- if dig "cdi" "nriPluginEnabled" false $spec -}}
{{- $allowed := list (dig "status" "namespace" "" (first .)) -}}
{{- range dig "toolkit" "env" list $spec -}}
{{- if eq .name "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES" -}}
{{- $allowed = .value | default "" | nospace | splitList "," | concat $allowed -}}
{{- end -}}
{{- end -}}
{{- $access = dict "nri" true "isBarred" (not (has $.Release.Namespace $allowed)) -}}
{{- else if dig "cdi" "enabled" false $spec -}}
{{- $access = dict "runtimeClassName" (dig "operator" "runtimeClass" "" $spec | default "nvidia") -}}
{{- end -}}
{{- end -}}
{{- toJson $access -}}
{{- end }}

{{/* A release that works is left so, and its upgrade needs no rights beyond its namespace. */}}
{{- define "wattsweep.monitorWorksUnaided" -}}
{{- $found := lookup "apps/v1" "DaemonSet" .Release.Namespace (printf "%s-monitor" (include "wattsweep.name" .)) -}}
{{- $ready := dig "status" "numberReady" 0 $found | int -}}
{{- if and $ready (eq $ready (dig "status" "desiredNumberScheduled" 0 $found | int)) -}}
{{- $pod := $found.spec.template -}}
{{- $annotation := dig "metadata" "annotations" "nvidia.cdi.k8s.io/container.monitor" "" $pod -}}
{{- $isSimulated := (first $pod.spec.containers).args | join " " | contains "--simulate" -}}
{{- if not (or $pod.spec.runtimeClassName $annotation $isSimulated) }}true{{ end -}}
{{- end -}}
{{- end }}

{{/* A pod's annotations, as JSON. Takes (list $ CONTAINER). */}}
{{- define "wattsweep.driverAnnotations" -}}
{{- $annotations := deepCopy ((first .).Values.podAnnotations | default dict) -}}
{{- if (include "wattsweep.driverAccess" (first .) | fromJson).nri -}}
{{- $key := printf "nvidia.cdi.k8s.io/container.%s" (last .) -}}
{{- $annotations = merge $annotations (dict $key "management.nvidia.com/gpu=all") -}}
{{- end -}}
{{- toJson $annotations -}}
{{- end }}
