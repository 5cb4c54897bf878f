# docs/monitoring.md explains these, and tests/cluster/alerts_test.yaml tests them.
groups:
  - name: vtrain
    rules:
      - alert: VtrainJobStalled
        expr: increase(vtrain_job_steps_total[5m]) == 0 and vtrain_job_slots > 0
        for: 25m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_id }} holds slots, and has taken no step for 30 minutes"
          description: "`vtctl get` shows what each worker is doing."

      - alert: VtrainJobNotFinite
        # The middle term finds steps that were skipped before the job's first scrape.
        expr: |
          max without (reason) (increase(vtrain_job_skipped_steps_total{reason="not_finite"}[15m])) > 0
          or max without (reason) (vtrain_job_skipped_steps_total{reason="not_finite"}) > 0
            unless on (job_id) last_over_time(vtrain_job_steps_total[1d] offset 15m)
          or increase(vtrain_job_rollbacks_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }} has had a loss or gradient that is not finite"
          description: "`vtctl watch` names the clips. If it goes on, lower optimizer.lr."

      - alert: VtrainJobStarvedOfData
        expr: max without (rank) (rate(vtrain_rank_data_wait_seconds_total[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }} waits for clips {{ $value | humanizePercentage }} of the time"
          description: "Give its workers more cores, faster storage or smaller videos."

      - alert: VtrainJobNoRecentCheckpoint
        expr: vtrain_job_unsaved_seconds > 2 * 3600 and vtrain_job_slots > 0
        labels: {severity: warning}
        annotations:
          summary: "A crash would cost {{ $labels.job_id }} {{ $value | humanizeDuration }} of training"
          description: "Run `vtctl save`, and lower checkpoint.every."

      - alert: VtrainJobRestartLoop
        expr: vtrain_job_attempts - clamp_min(min_over_time(vtrain_job_attempts[30m]), 1) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_id }} has restarted {{ $value }} times in 30 minutes"
          description: "`vtctl watch` gives the reason for each."

      - record: rank:vtrain_own_seconds_per_step:rate10m
        expr: |
          (rate(vtrain_rank_compute_seconds_total[10m]) + rate(vtrain_rank_data_wait_seconds_total[10m]))
          / (rate(vtrain_rank_steps_total[10m]) > 0)

      - alert: VtrainRankStraggler
        expr: |
          rank:vtrain_own_seconds_per_step:rate10m
          / ignoring (rank) group_left min without (rank) (rank:vtrain_own_seconds_per_step:rate10m)
          > 1.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.rank }} of {{ $labels.job_id }} takes {{ $value | printf \"%.1f\" }} times as long as the fastest"
          description: "All ranks wait for it. vtrain_rank_info names its host and GPU."

      - alert: VtrainCoordinatorDown
        # By scrape job, since a new coordinator may have another address.
        expr: count by (job) (last_over_time(vtrain_slots[1d])) unless count by (job) (vtrain_slots)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The coordinator of {{ $labels.job }} cannot be scraped"
          description: "Jobs run on, but none starts or restarts, and no other vtrain alert can fire."
