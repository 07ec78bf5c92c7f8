# Prometheus alert rules for the stream job. Scrape it as the job "query-interests".
groups:
  - name: query-interests
    rules:
      - alert: InterestsDown
        expr: absent(up{job="query-interests"} == 1)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No stream job answers. If it stopped by itself, its last log line says why.
      - alert: InterestsStuck
        expr: interests_running == 0 or time() - interests_heartbeat_timestamp_seconds > 60
        for: 3m
        labels: { severity: page }
        annotations:
          summary: The job is waiting for Kafka or Redis; its log names the cause.
      - alert: InterestsBehind
        expr: interests_lag_records > 100000 and deriv(interests_lag_records[10m]) >= 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "The job is {{ $value | humanize }} records behind and not catching up."
      - alert: InterestsRestarting
        expr: increase(interests_restarts_total[30m]) > 5
        labels: { severity: ticket }
        annotations:
          summary: The job keeps recovering from faults.
      - alert: InterestsRejecting
        expr: rate(interests_rejected_total[10m]) / ignoring (reason) group_left rate(interests_records_total[10m]) > 0.01
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value | humanizePercentage }} of records are rejected as {{ $labels.reason }}."
      - alert: InterestsAbstaining
        expr: rate(interests_abstained_total[30m]) / rate(interests_records_total[30m]) > 0.95
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: The model answers almost no search. Is it the right model, and the right field?
