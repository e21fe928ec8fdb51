# For `promtool test rules`. Each series has a value a minute.
rule_files:
  - ../../examples/alerts.yml

tests:
  - name: a leak fires once it has had less than an hour for two minutes
    interval: 1m
    input_series:
      - series: memtrace_leak_time_left_seconds{instance="a", resource="vram", device="cuda:0", scope="step"}
        values: 4170-60x30
      - series: memtrace_scope_calls_total{instance="a", scope="step"}
        values: 100+100x30
    alert_rule_test:
      - { alertname: OutOfMemoryWithinTheHour, eval_time: 11m, exp_alerts: [] }
      - alertname: OutOfMemoryWithinTheHour
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, resource: vram, device: "cuda:0", scope: step }
            exp_annotations:
              summary: a runs out of vram on cuda:0 in 57m 30s
              description: &step >-
                Memory rises with each call of step.
                memtrace_leak_owner_bytes names the scopes that allocated it.

  - name: healthy jobs, a slow leak, a withdrawn verdict and an unknown limit do not fire
    interval: 1m
    input_series:
      - series: memtrace_scope_calls_total{instance="healthy", scope="step"}
        values: 100+100x10
      - series: memtrace_memory_used_bytes{instance="healthy", resource="heap"}
        values: 990x10
      - series: memtrace_memory_limit_bytes{instance="healthy", resource="heap"}
        values: 1000x10
      - series: memtrace_leak_time_left_seconds{instance="slow", resource="heap", scope="step"}
        values: 86400-60x10
      - series: memtrace_leak_time_left_seconds{instance="withdrawn", resource="heap", scope="step"}
        values: 600 540 480 Inf Inf Inf Inf Inf Inf Inf Inf
      - series: memtrace_leak_time_left_seconds{instance="unknown", resource="vram", scope="step"}
        values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN
    alert_rule_test:
      - { alertname: OutOfMemoryWithinTheHour, eval_time: 3m, exp_alerts: [] }
      - { alertname: OutOfMemoryWithinTheHour, eval_time: 10m, exp_alerts: [] }

  - name: the alert ends when the job has been idle for the hour
    interval: 1m
    input_series:
      - series: memtrace_leak_time_left_seconds{instance="a", resource="heap", scope="step"}
        values: 600x80
      - series: memtrace_scope_calls_total{instance="a", scope="step"}
        values: 100+100x10 1100x70
    alert_rule_test:
      - alertname: OutOfMemoryWithinTheHour
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, resource: heap, scope: step }
            exp_annotations: { summary: a runs out of heap in 10m 0s, description: *step }
      - { alertname: OutOfMemoryWithinTheHour, eval_time: 72m, exp_alerts: [] }
