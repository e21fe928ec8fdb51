# Prometheus rules for memtrace's metrics. List this file under `rule_files`.
groups:
  - name: memtrace
    rules:
      - alert: OutOfMemoryWithinTheHour
        # The time left is reckoned at the scope's calls, so it stands still in a job that has
        # gone idle. An hour without a call proves it wrong.
        expr: |
          memtrace_leak_time_left_seconds < 3600
          unless ignoring (resource, device) increase(memtrace_scope_calls_total[1h]) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.instance }} runs out of {{ $labels.resource }}
            {{- with $labels.device }} on {{ . }}{{ end }} in {{ $value | humanizeDuration }}
          description: >-
            Memory rises with each call of {{ $labels.scope }}.
            memtrace_leak_owner_bytes names the scopes that allocated it.
