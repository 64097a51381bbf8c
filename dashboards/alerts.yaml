# Alert rules for Prometheus. They depend on no job name. alerts.test.yaml has their tests.
# `max by` makes one alert of a GPU that a monitor, an agent and a run all export.
groups:
  - name: wattsweep
    rules:
      - alert: WattsweepGpuLeftChanged
        expr: max by (node, uuid, source) (wattsweep_gpu_left_changed) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.uuid }} on {{ $labels.node }} is left changed."
          description: "No live run will put it back. Run `sudo wattsweep restore` on that node."

      # Some drivers round a request by a step, and an idle GPU may fall below application clocks.
      - alert: WattsweepClockNotHeld
        expr: |
          abs(
            max by (node, uuid, source) (wattsweep_gpu_core_clock_hertz)
            - max by (node, uuid, source) (wattsweep_gpu_requested_core_clock_hertz)
          ) > 20e6
          unless max by (node, uuid, source) (wattsweep_gpu_utilization_ratio) < 0.1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.uuid }} on {{ $labels.node }} is {{ $value | humanize }}Hz off its requested clock."
          description: "See its throttle reasons. If there is none, look for another program that sets clocks."

      # A target is ours if it served a node's page in the last day. A run's page ends with the run.
      - alert: WattsweepAgentDown
        expr: |
          max by (job, instance, node) (max_over_time(wattsweep_exporter_info{role="node"}[1d]))
          and on (job, instance) up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The agent or monitor on {{ $labels.node }} does not answer at {{ $labels.instance }}."
          description: "Its GPUs are not watched. Run `wattsweep status` on that node, and start it again."

      # 30 minutes in all. It uses Prometheus's clock alone, since the driver's may disagree.
      - alert: WattsweepSweepStalled
        expr: |
          changes(wattsweep_run_points_done_total[5m]) == 0
          and wattsweep_run_points_done_total < wattsweep_run_points_planned
        for: 25m
        labels:
          severity: warning
        annotations:
          summary: "The run at {{ $labels.instance }} has finished no point for about 30 minutes."
          description: "Look for a hung workload. Stopping the run puts its GPUs back and keeps its points."

      - alert: WattsweepGpuNotAnswering
        expr: max by (node, source, state) (wattsweep_node_gpus{state!="ok"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "GPUs that are {{ $labels.state }} on {{ $labels.node }}: {{ $value }}."
          description: "Run `wattsweep doctor` on that node, and look for Xid lines in `dmesg`."

      - alert: WattsweepJournalsUnreadable
        expr: min by (node, source) (wattsweep_node_journals_readable) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A GPU left changed on {{ $labels.node }} would go unnoticed."
          description: "The exporter cannot read or trust the state folder. `wattsweep status` there says why."

      - alert: WattsweepOwnersUnknown
        expr: min by (node, source) (wattsweep_node_owners_known) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Energy on {{ $labels.node }} is not charged to its jobs or pods."
          description: "The scheduler does not answer, or its answer fits no GPU. The monitor's log says which."

      # Where the default misses the target too, the next rule speaks.
      - alert: WattsweepLatencyTargetMissed
        expr: |
          max by (instance, node, source, target) (wattsweep_govern_target_met) == 0
          unless on (instance, node) wattsweep_govern_state{state="default_misses"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The server governed at {{ $labels.instance }} has missed {{ $labels.target }} over the last hour."
          description: "Compare it with the latency at the default on the dashboard. Stopping `govern` puts the GPUs back."

      - alert: WattsweepServerOverloaded
        expr: max by (instance, node, source) (wattsweep_govern_state{state="default_misses"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The server governed at {{ $labels.instance }} misses a target even at the default clocks."
          description: "No clock can cure this. Add replicas, or relax the target."

      # The guard puts the GPUs back in each of these cases, so only the saving is lost.
      - alert: WattsweepGovernNotWorking
        expr: |
          max by (instance, node) (wattsweep_govern_state{state=~"stale|fault"}) == 1
          or max by (instance, node) (
            max_over_time(wattsweep_exporter_info{role="govern"}[1d]) and on (job, instance) up == 0
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "`govern` at {{ $labels.instance }} is down, at fault, or cannot read its server's page."
          description: "Nothing is saved meanwhile. Its log says why."
