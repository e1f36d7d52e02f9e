groups:
  - name: stepwatch
    rules:
      - alert: StepwatchStraggler
        expr: stepwatch_finding_slowdown{kind="slow_rank"} > 1.05
        labels: {severity: warning}
        annotations:
          summary: >-
            Rank {{ $labels.ranks }} on {{ $labels.hosts }} makes {{ $labels.project }}/{{ $labels.run }}
            take {{ printf "%.2f" $value }} times as long.

      - alert: StepwatchHang
        expr: stepwatch_finding_lost_seconds{kind="hang"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.run }} has stood still for {{ humanizeDuration $value }}."

      - alert: StepwatchDivergedOrFaultyHardware
        expr: stepwatch_finding_slowdown{kind=~"divergence|hardware"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.run }} has a finding of the kind {{ $labels.kind }}."

      - alert: StepwatchRunFailed
        expr: stepwatch_run_status{status=~"failed|killed|lost"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.run }} has ended as {{ $labels.status }}."

      # While the server is down, every other rule is silent.
      - alert: StepwatchServerDown
        expr: up{job="stepwatch"} == 0 or absent(up{job="stepwatch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The stepwatch server {{ $labels.instance }} does not answer, so no run is watched."

      - alert: StepwatchServerInTrouble
        expr: >-
          stepwatch_server_index_up == 0 or stepwatch_server_free_bytes < 5e9
          or stepwatch_export_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The stepwatch server {{ $labels.instance }} cannot index, store or export."
