groups:
  # What a worker that is stopped or cut off cannot say in its own alerts.
  - name: streamdrift-workers
    rules:
      - alert: StreamdriftNoWorker
        expr: absent(streamdrift_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No streamdrift worker is being scraped.
          description: Run `streamdrift status` on the monitor files to see if they are watched.

      - alert: StreamdriftNotEvaluated
        # A monitor that was removed on purpose fires until it has been gone for an hour.
        expr: |
          group by (monitor) (last_over_time(streamdrift_evaluating[1h]))
            unless on (monitor) streamdrift_evaluating == 1
            unless on (monitor) streamdrift_blind{cause="failed"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker judges the windows of {{ $labels.monitor }}.
          description: Run `streamdrift status` on its file, and check that a worker has it.

      - alert: StreamdriftCannotRun
        expr: group by (monitor) (streamdrift_blind{cause="failed"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker cannot run {{ $labels.monitor }}.
          description: The worker's log and its /readyz give the reason. It keeps trying.

      - alert: StreamdriftBlind
        expr: group by (monitor, cause) (streamdrift_blind{cause!="failed"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} cannot see its model: {{ $labels.cause }}."
          description: The worker's /readyz explains the cause.

      - alert: StreamdriftFallingBehind
        # A backlog that shrinks is no trouble. One worker reads 100,000 offsets in under a second.
        expr: |
          sum by (monitor) (streamdrift_lag_offsets) > 100000
            and sum by (monitor) (deriv(streamdrift_lag_offsets[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} is {{ $value | humanize }} offsets behind, and losing ground."
          description: Add workers before retention deletes records that have not been read.

      - alert: StreamdriftShortOfFiles
        expr: process_open_fds / process_max_fds > 0.9 and on (job, instance) streamdrift_ready
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The worker {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its open files.
          description: Raise its hard limit, or split its monitors between two folders.

  # Leave this group out if you forward alerts with `streamdrift alerts`, whose alerts say more.
  - name: streamdrift-incidents
    rules:
      - alert: StreamdriftIncident
        expr: max by (monitor, kind) (streamdrift_alerts_firing) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} has an open {{ $labels.kind }} incident."
          description: Run `streamdrift status` on its file for the findings.
