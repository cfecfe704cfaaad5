# Prometheus rules for one environment. With several, add `by (your_label)` to each aggregation.
# They hold for a scraped daemon, for two replicas, and for --metrics-file under cron.
groups:
  - name: emr-reconciler
    rules:
      - alert: EmrJobFlowNeedsAPerson
        expr: max by (job_flow, kind) (emr_reconciler_job_flow_problem{kind!="error"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_flow }} is {{ $labels.kind }}; run `emr-reconciler status {{ $labels.job_flow }}`"

      - alert: EmrJobFlowHasAnError
        expr: max by (job_flow) (emr_reconciler_job_flow_problem{kind="error"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "AWS keeps failing or refusing calls for {{ $labels.job_flow }}"

      - alert: EmrReconcilerIsNotPassing
        expr: >-
          time() - max(emr_reconciler_last_good_pass_timestamp_seconds) > 900
          or absent(emr_reconciler_last_good_pass_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No pass has succeeded for 15 minutes, so schedules do not run

      - alert: EmrSourceIsNotFetched
        expr: time() - max(emr_reconciler_last_good_fetch_timestamp_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The source has not been read for 30 minutes, so new commits are not applied

      - alert: EmrSourceHasErrors
        expr: max(emr_reconciler_source_errors) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The source has errors, so job flows run their last valid version and nothing is pruned

      - alert: EmrReconcilerClockIsWrong
        expr: max(abs(emr_reconciler_clock_error_seconds)) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller's clock is over a minute off, and AWS refuses requests at a few minutes

      - alert: EmrAuditIsLate
        expr: max(emr_reconciler_audit_age_seconds) > 2 * max(emr_reconciler_audit_interval_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Drift goes unseen for over twice --audit-interval; raise it, or EMR's quota

      - alert: EmrCallsAreThrottled
        expr: >-
          sum by (operation) (rate(emr_reconciler_emr_throttles_total[30m]))
          / sum by (operation) (rate(emr_reconciler_emr_calls_total[30m])) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "EMR throttles over a fifth of {{ $labels.operation }} calls; lower --quota-scale"

      - alert: EmrNotificationsAreNotDelivered
        expr: max(emr_reconciler_undelivered_alerts) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A --notify service has not taken its alerts for 30 minutes
