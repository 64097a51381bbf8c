{{- /* Values that the schema allows one by one, but that cannot work together. */}}
{{- $agents := .Values.agents }}
{{- $plan := .Values.sweep.plan }}
{{- $hasGpus := gt (int $agents.gpusPerNode) 0 }}
{{- if regexMatch "[:@][^/]*$" .Values.image.repository }}
{{- fail "image.repository ends in a tag or a digest. Move that to image.tag." }}
{{- end }}
{{- range $agents.resources }}
{{- if hasKey (. | default dict) $agents.gpuResource }}
{{- fail "agents.resources names GPUs. Remove them there, and set agents.gpusPerNode." }}
{{- end }}
{{- end }}
{{- if and .Values.cluster.enabled .Values.cluster.kuberay (not $hasGpus) }}
{{- fail "KubeRay would add a probe that agents without GPUs cannot answer. Set cluster.kuberay=false, or raise agents.gpusPerNode." }}
{{- end }}
{{- if and (or .Values.monitor.owners .Values.monitor.hostPower) .Values.monitor.simulate }}
{{- fail "Simulated GPUs have no owners and no host. Set monitor.owners=false and monitor.hostPower=false, or clear monitor.simulate." }}
{{- end }}
{{- with .Values.govern }}
{{- if and .enabled (not (and .slo (.server | default dict).image)) }}
{{- fail "govern needs a server and a latency target. Set govern.server.image and govern.slo." }}
{{- end }}
{{- end }}
{{- if and (.Values.daemon | default dict).enabled (not $agents.siteConfig) }}
{{- fail "The daemon admits nobody without a site config. Put an [access] table in agents.siteConfig." }}
{{- end }}
{{- with .Values.daemon }}
{{- if and .profileNamespaces (not .enabled) }}
{{- fail "It is the daemon that gives pods their profiles. Set daemon.enabled=true." }}
{{- end }}
{{- end }}
{{- if .Values.sweep.enabled }}
{{- if not .Values.cluster.enabled }}
{{- fail "A sweep needs agents to run on. Set cluster.enabled=true." }}
{{- end }}
{{- if eq (empty $plan.workloads) (empty $plan.command) }}
{{- fail "The plan must say what to run. Set either sweep.plan.workloads or sweep.plan.command." }}
{{- end }}
{{- if gt (.Values.sweep.minNodes | default 1 | int) (int $agents.nodes) }}
{{- fail "The sweep would wait for more agents than there are. Raise agents.nodes, or lower sweep.minNodes." }}
{{- end }}
{{- if not (or $hasGpus $plan.simulate) }}
{{- fail "The agents have no GPUs. Raise agents.gpusPerNode, or set sweep.plan.simulate=a100x4." }}
{{- end }}
{{- if not (or $agents.setClocks $plan.observe $plan.simulate) }}
{{- fail "The agents may not set clocks. Set agents.setClocks=true, or sweep.plan.observe=true." }}
{{- end }}
{{- end }}
