# promtool test rules dashboards/alerts.test.yaml
# Repeated zeros are written 0+0xN, since promtool reads 0xN as hexadecimal.
# Each test states its interval, for which promtool 2.42 has no default.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a GPU that two exporters show as left changed alerts once, until it is restored
    interval: 1m
    input_series:
      - series: wattsweep_gpu_left_changed{instance="monitor", node="n1", uuid="GPU-a", source="nvml"}
        values: 0 1x8 0+0x5
      - series: wattsweep_gpu_left_changed{instance="agent", node="n1", uuid="GPU-a", source="nvml"}
        values: 0 1x8 0+0x5
      # Its guard was still putting it back when the scrape came.
      - series: wattsweep_gpu_left_changed{instance="monitor", node="n1", uuid="GPU-b", source="nvml"}
        values: 0 0 0 0 1 0+0x10
    alert_rule_test:
      - { eval_time: 2m, alertname: WattsweepGpuLeftChanged }
      - eval_time: 4m
        alertname: WattsweepGpuLeftChanged
        exp_alerts:
          - exp_labels: { severity: critical, node: n1, uuid: GPU-a, source: nvml }
            exp_annotations:
              summary: GPU-a on n1 is left changed.
              description: No live run will put it back. Run `sudo wattsweep restore` on that node.
      - { eval_time: 11m, alertname: WattsweepGpuLeftChanged }

  - name: a clock below or above its request alerts, with or without a utilisation sensor
    interval: 1m
    input_series:
      - series: wattsweep_gpu_requested_core_clock_hertz{node="n1", uuid="low", source="nvml"}
        values: 1410000000x9
      - series: wattsweep_gpu_core_clock_hertz{node="n1", uuid="low", source="nvml"}
        values: 1275000000x9
      - series: wattsweep_gpu_utilization_ratio{node="n1", uuid="low", source="nvml"}
        values: 1x9
      - series: wattsweep_gpu_requested_core_clock_hertz{node="n1", uuid="high", source="nvml"}
        values: 900000000x9
      - series: wattsweep_gpu_core_clock_hertz{node="n1", uuid="high", source="nvml"}
        values: 1410000000x9
      # These do not: one is rounded by a step, one is idle, and one is not ours.
      - series: wattsweep_gpu_requested_core_clock_hertz{node="n1", uuid="rounded", source="nvml"}
        values: 900000000x9
      - series: wattsweep_gpu_core_clock_hertz{node="n1", uuid="rounded", source="nvml"}
        values: 915000000x9
      - series: wattsweep_gpu_requested_core_clock_hertz{node="n1", uuid="idle", source="nvml"}
        values: 900000000x9
      - series: wattsweep_gpu_core_clock_hertz{node="n1", uuid="idle", source="nvml"}
        values: 210000000x9
      - series: wattsweep_gpu_utilization_ratio{node="n1", uuid="idle", source="nvml"}
        values: 0+0x9
      - series: wattsweep_gpu_core_clock_hertz{node="n1", uuid="untouched", source="nvml"}
        values: 210000000x9
    alert_rule_test:
      - { eval_time: 1m, alertname: WattsweepClockNotHeld }
      - eval_time: 3m
        alertname: WattsweepClockNotHeld
        exp_alerts:
          - exp_labels: { severity: warning, node: n1, uuid: low, source: nvml }
            exp_annotations:
              summary: low on n1 is 135MHz off its requested clock.
              description: &clock See its throttle reasons. If there is none, look for another program that sets clocks.
          - exp_labels: { severity: warning, node: n1, uuid: high, source: nvml }
            exp_annotations:
              summary: high on n1 is 510MHz off its requested clock.
              description: *clock

  - name: an agent that stops alerts; a run that ends and somebody else's target do not
    interval: 1m
    input_series:
      - series: wattsweep_exporter_info{job="gpus", instance="n1:9410", node="n1", role="node"}
        values: 1 1 stale
      - series: up{job="gpus", instance="n1:9410"}
        values: 1 1 0+0x60 1x5
      - series: wattsweep_exporter_info{job="gpus", instance="n1:9411", node="n1", role="run"}
        values: 1 1 stale
      - series: up{job="gpus", instance="n1:9411"}
        values: 1 1 0+0x70
      - series: up{job="other", instance="n1:9100"}
        values: 0+0x70
    alert_rule_test:
      - { eval_time: 3m, alertname: WattsweepAgentDown }
      - eval_time: 60m
        alertname: WattsweepAgentDown
        exp_alerts:
          - exp_labels: { severity: warning, job: gpus, instance: "n1:9410", node: n1 }
            exp_annotations:
              summary: The agent or monitor on n1 does not answer at n1:9410.
              description: Its GPUs are not watched. Run `wattsweep status` on that node, and start it again.
      - { eval_time: 65m, alertname: WattsweepAgentDown }

  - name: a stuck run alerts; one that is slow, complete or over does not
    interval: 1m
    input_series:
      - series: wattsweep_run_points_done_total{instance="stuck"}
        values: 0 1 2x60
      - series: wattsweep_run_points_planned{instance="stuck"}
        values: 9x60
      - series: wattsweep_run_points_done_total{instance="slow"}
        values: 0+0x19 1x19 2x19
      - series: wattsweep_run_points_planned{instance="slow"}
        values: 9x60
      - series: wattsweep_run_points_done_total{instance="complete"}
        values: 9x60
      - series: wattsweep_run_points_planned{instance="complete"}
        values: 9x60
      - series: wattsweep_run_points_done_total{instance="over"}
        values: 0 1 stale
      - series: wattsweep_run_points_planned{instance="over"}
        values: 9 9 stale
    alert_rule_test:
      - { eval_time: 28m, alertname: WattsweepSweepStalled }
      - eval_time: 35m
        alertname: WattsweepSweepStalled
        exp_alerts:
          - exp_labels: { severity: warning, instance: stuck }
            exp_annotations:
              summary: The run at stuck has finished no point for about 30 minutes.
              description: Look for a hung workload. Stopping the run puts its GPUs back and keeps its points.

  - name: a lost GPU alerts, and so do journals that cannot be read
    interval: 1m
    input_series:
      - series: wattsweep_node_gpus{node="n1", source="nvml", state="ok"}
        values: 4 4 3x12
      - series: wattsweep_node_gpus{node="n1", source="nvml", state="lost"}
        values: 0 0 1x12
      - series: wattsweep_node_journals_readable{node="n1", source="nvml"}
        values: 1x14
      - series: wattsweep_node_journals_readable{node="n2", source="nvml"}
        values: 0+0x14
    alert_rule_test:
      - { eval_time: 3m, alertname: WattsweepGpuNotAnswering }
      - eval_time: 5m
        alertname: WattsweepGpuNotAnswering
        exp_alerts:
          - exp_labels: { severity: warning, node: n1, source: nvml, state: lost }
            exp_annotations:
              summary: "GPUs that are lost on n1: 1."
              description: Run `wattsweep doctor` on that node, and look for Xid lines in `dmesg`.
      - eval_time: 11m
        alertname: WattsweepJournalsUnreadable
        exp_alerts:
          - exp_labels: { severity: warning, node: n2, source: nvml }
            exp_annotations:
              summary: A GPU left changed on n2 would go unnoticed.
              description: The exporter cannot read or trust the state folder. `wattsweep status` there says why.

  - name: a scheduler that stays away alerts, and one that restarts does not
    interval: 1m
    input_series:
      - series: wattsweep_node_owners_known{node="n1", source="nvml"}
        values: 1 0+0x14
      - series: wattsweep_node_owners_known{node="n2", source="nvml"}
        values: 1x9 0+0x5
    alert_rule_test:
      - eval_time: 12m
        alertname: WattsweepOwnersUnknown
        exp_alerts:
          - exp_labels: { severity: warning, node: n1, source: nvml }
            exp_annotations:
              summary: Energy on n1 is not charged to its jobs or pods.
              description: The scheduler does not answer, or its answer fits no GPU. The monitor's log says which.

  - name: a missed target is told apart from one that the default misses too
    interval: 1m
    input_series:
      - series: wattsweep_govern_target_met{instance="a", node="n1", source="nvml", target="ttft:p99=1s"}
        values: 1 0+0x16 1x5
      - series: wattsweep_govern_target_met{instance="a", node="n1", source="nvml", target="itl:p90=200ms"}
        values: 1x23
      - series: wattsweep_govern_state{instance="a", node="n1", source="nvml", state="default_misses"}
        values: 0+0x23
      - series: wattsweep_govern_target_met{instance="b", node="n1", source="nvml", target="ttft:p99=1s"}
        values: 0+0x23
      - series: wattsweep_govern_state{instance="b", node="n1", source="nvml", state="default_misses"}
        values: 1x23
    alert_rule_test:
      - { eval_time: 9m, alertname: WattsweepLatencyTargetMissed }
      - eval_time: 12m
        alertname: WattsweepLatencyTargetMissed
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, node: n1, source: nvml, target: "ttft:p99=1s" }
            exp_annotations:
              summary: The server governed at a has missed ttft:p99=1s over the last hour.
              description: Compare it with the latency at the default on the dashboard. Stopping `govern` puts the GPUs back.
      - { eval_time: 20m, alertname: WattsweepLatencyTargetMissed }
      - { eval_time: 12m, alertname: WattsweepServerOverloaded }
      - eval_time: 16m
        alertname: WattsweepServerOverloaded
        exp_alerts:
          - exp_labels: { severity: warning, instance: b, node: n1, source: nvml }
            exp_annotations:
              summary: The server governed at b misses a target even at the default clocks.
              description: No clock can cure this. Add replicas, or relax the target.

  - name: a governor that is blind or down alerts, but not while its server restarts
    interval: 1m
    input_series:
      - series: wattsweep_govern_state{instance="blind", node="n1", source="nvml", state="stale"}
        values: 1x5 0+0x10
      - series: wattsweep_govern_state{instance="blind", node="n1", source="nvml", state="fault"}
        values: 0+0x5 1x10
      - series: wattsweep_govern_state{instance="restart", node="n1", source="nvml", state="stale"}
        values: 0+0x6 1x6 0+0x3
      - series: wattsweep_exporter_info{job="g", instance="down", node="n2", role="govern"}
        values: 1 stale
      - series: up{job="g", instance="down"}
        values: 1 0+0x15
    alert_rule_test:
      - eval_time: 13m
        alertname: WattsweepGovernNotWorking
        exp_alerts:
          - exp_labels: { severity: warning, instance: blind, node: n1 }
            exp_annotations:
              summary: "`govern` at blind is down, at fault, or cannot read its server's page."
              description: Nothing is saved meanwhile. Its log says why.
          - exp_labels: { severity: warning, instance: down, node: n2 }
            exp_annotations:
              summary: "`govern` at down is down, at fault, or cannot read its server's page."
              description: Nothing is saved meanwhile. Its log says why.
