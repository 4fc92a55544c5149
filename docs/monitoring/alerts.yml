# Prometheus alert rules for tower-hystrix. Each looks at all the instances of a job together.
groups:
  - name: tower-hystrix
    rules:
      # A circuit that opens and closes between two scrapes shows only in the calls that it turned away.
      # `rate` needs two scrapes in its minute. With fewer, `irate` compares the latest two.
      - alert: CircuitOpen
        expr: |
          sum by (job, command) (
            rate(hystrix_calls_total{outcome="circuit_open"}[1m]) > 0
            or irate(hystrix_calls_total{outcome="circuit_open"}[5m]) > 0
          )
          unless on (job, command) max by (job, command) (hystrix_circuit_state) == 4
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The circuit of {{ $labels.command }} in {{ $labels.job }} keeps turning calls away"

      - alert: CircuitLeftForced
        expr: count by (job, command) (hystrix_circuit_state == 1 or hystrix_circuit_state == 4)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The circuit of {{ $labels.command }} has been forced for an hour on {{ $value }} instances"

      - alert: CommandFailing
        expr: |
          sum by (job, command) (increase(hystrix_calls_total{outcome=~"failure|timeout"}[5m]))
          / (sum by (job, command) (increase(hystrix_calls_total{outcome=~"success|failure|timeout"}[5m])) >= 20)
          > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} fail or time out"

      - alert: CommandShedding
        expr: |
          sum by (job, command) (increase(hystrix_calls_total{outcome=~"semaphore_full|pool_full|rate_limited"}[5m]))
          / (sum by (job, command) (increase(hystrix_calls_total[5m])) >= 20)
          > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.command }} find no room"

      - alert: FallbackFailing
        expr: |
          sum by (job, command) (increase(hystrix_actions_total{action=~"fallback_failure|fallback_rejected"}[5m]))
          / (sum by (job, command) (increase(hystrix_actions_total{action=~"fallback_(success|failure|rejected)"}[5m])) >= 20)
          > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the fallbacks of {{ $labels.command }} give no answer"

      - alert: PoolHeldByAbandonedJobs
        expr: max by (job, pool) (hystrix_pool_abandoned_jobs / hystrix_pool_max_threads) >= 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Jobs that nobody waits for hold {{ $value | humanizePercentage }} of the threads of {{ $labels.pool }}"
