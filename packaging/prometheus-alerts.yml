# Alert rules for a scrape job named "hookwell". docs/monitoring.md shows the job.
groups:
  - name: hookwell
    rules:
      - alert: HookwellDown
        expr: up{job="hookwell"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Hookwell on {{ $labels.instance }} cannot be scraped.
          description: Check that it runs, and that the scrape's key is valid and has system:read.

      - alert: HookwellRefusingEvents
        expr: hookwell_accepting_events == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Hookwell on {{ $labels.instance }} answers publishers with 503.
          description: Free disk space or raise --max-database-size. It resumes by itself.

      - alert: HookwellDatabaseDamaged
        expr: hookwell_damaged_reads_total > 0
        labels:
          severity: critical
        annotations:
          summary: Hookwell on {{ $labels.instance }} has met damage in its database.
          description: What is sound goes on. Run hookwell check, and keep your older backups.

      # Raise the two days if your backups are further apart than one.
      - alert: HookwellNoRecentBackup
        expr: hookwell_last_backup_age_seconds > 2 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Hookwell on {{ $labels.instance }} has had no sound backup for {{ $value | humanizeDuration }}.
          description: Set --backup-dir. If it is set, the log says why backups fail.

      - alert: HookwellDeliveriesLate
        expr: hookwell_oldest_due_seconds > 900
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A delivery on {{ $labels.instance }} has been due for {{ $value | humanizeDuration }}.
          description: Look for a subscription whose receiver is slow or whose rate limit is too low.

      - alert: HookwellBacklogGrowing
        expr: >-
          hookwell_deliveries_waiting - hookwell_deliveries_delayed > 100000
          and deriv((hookwell_deliveries_waiting - hookwell_deliveries_delayed)[30m:]) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} deliveries wait on {{ $labels.instance }}, and the number is rising."
          description: Look for a paused or failing subscription. Waiting deliveries are never pruned.

      - alert: HookwellNewDeadLetters
        expr: delta(hookwell_dead_letters[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: Deliveries on {{ $labels.instance }} ran out of attempts in the last hour.
          description: Once the receiver works again, recover them from the subscription's page.

      - alert: HookwellDatabaseGrowingFast
        expr: >-
          hookwell_database_bytes > 2 ^ 30
          and predict_linear(hookwell_database_bytes[6h], 86400) > 2 * hookwell_database_bytes
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The database on {{ $labels.instance }} is set to double within a day.
          description: Check the free disk space. Shorten --retention, or set --max-database-size.
