# For `promtool test rules`. Each alert has a job that is at fault, and others that only look so.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'vtrain_job_steps_total{job_id="stuck"}', values: 0+10x10 100x50}
      - {series: 'vtrain_job_slots{job_id="stuck"}', values: 8x60}
      - {series: 'vtrain_job_steps_total{job_id="paused"}', values: 100x60}
      - {series: 'vtrain_job_slots{job_id="paused"}', values: 0x60}
      - {series: 'vtrain_job_steps_total{job_id="evaluating"}', values: 0+10x19 200x20 210+10x20}
      - {series: 'vtrain_job_slots{job_id="evaluating"}', values: 8x60}
    alert_rule_test:
      - {alertname: VtrainJobStalled, eval_time: 38m}
      - alertname: VtrainJobStalled
        eval_time: 41m
        exp_alerts:
          - exp_labels: {job_id: stuck, severity: critical}
            exp_annotations:
              summary: stuck holds slots, and has taken no step for 30 minutes
              description: "`vtctl get` shows what each worker is doing."

  - interval: 1m
    input_series:
      - {series: 'vtrain_job_skipped_steps_total{job_id="nan", reason="not_finite"}', values: 0x30 1x40}
      - {series: 'vtrain_job_rollbacks_total{job_id="nan"}', values: 0x31 1x39}
      - {series: 'vtrain_job_steps_total{job_id="nan"}', values: 0+10x70}
      - {series: 'vtrain_job_skipped_steps_total{job_id="early", reason="not_finite"}', values: _x30 2x40}
      - {series: 'vtrain_job_steps_total{job_id="early"}', values: _x30 5+10x40}
      - {series: 'vtrain_job_skipped_steps_total{job_id="fp16", reason="overflow"}', values: 0+1x70}
      - {series: 'vtrain_job_skipped_steps_total{job_id="fp16", reason="not_finite"}', values: 0x70}
    alert_rule_test:
      - {alertname: VtrainJobNotFinite, eval_time: 29m}
      - alertname: VtrainJobNotFinite
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job_id: nan, severity: warning}
            exp_annotations:
              summary: nan has had a loss or gradient that is not finite
              description: &advice "`vtctl watch` names the clips. If it goes on, lower optimizer.lr."
          - exp_labels: {job_id: early, severity: warning}
            exp_annotations:
              summary: early has had a loss or gradient that is not finite
              description: *advice
      - {alertname: VtrainJobNotFinite, eval_time: 50m}

  - interval: 1m
    input_series:
      - {series: 'vtrain_rank_data_wait_seconds_total{job_id="hungry", rank="0"}', values: 0+1x40}
      - {series: 'vtrain_rank_data_wait_seconds_total{job_id="hungry", rank="1"}', values: 0+30x40}
      - {series: 'vtrain_rank_data_wait_seconds_total{job_id="cold", rank="0"}', values: 0+60x3 181+1x36}
    alert_rule_test:
      - {alertname: VtrainJobStarvedOfData, eval_time: 15m}
      - alertname: VtrainJobStarvedOfData
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job_id: hungry, severity: warning}
            exp_annotations:
              summary: hungry waits for clips 50% of the time
              description: Give its workers more cores, faster storage or smaller videos.

  - interval: 1m
    input_series:
      - {series: 'vtrain_job_unsaved_seconds{job_id="bold"}', values: 0+60x130 0+60x10}
      - {series: 'vtrain_job_slots{job_id="bold"}', values: 8x140}
      - {series: 'vtrain_job_unsaved_seconds{job_id="crashed"}', values: 9000x140}
      - {series: 'vtrain_job_slots{job_id="crashed"}', values: 0x140}
    alert_rule_test:
      - {alertname: VtrainJobNoRecentCheckpoint, eval_time: 119m}
      - alertname: VtrainJobNoRecentCheckpoint
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job_id: bold, severity: warning}
            exp_annotations:
              summary: A crash would cost bold 2h 5m 0s of training
              description: Run `vtctl save`, and lower checkpoint.every.
      - {alertname: VtrainJobNoRecentCheckpoint, eval_time: 135m}

  - interval: 1m
    input_series:
      - {series: 'vtrain_job_attempts{job_id="looping"}', values: 1x5 2x5 3x5 4x50}
      - {series: 'vtrain_job_attempts{job_id="twice"}', values: 0 1 2 3x65}
      - {series: 'vtrain_job_attempts{job_id="old"}', values: 40x68}
    alert_rule_test:
      - {alertname: VtrainJobRestartLoop, eval_time: 15m}
      - alertname: VtrainJobRestartLoop
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job_id: looping, severity: critical}
            exp_annotations:
              summary: looping has restarted 3 times in 30 minutes
              description: "`vtctl watch` gives the reason for each."
      - {alertname: VtrainJobRestartLoop, eval_time: 60m}

  - interval: 1m
    input_series:
      - {series: 'vtrain_rank_steps_total{job_id="uneven", rank="0"}', values: 0+10x30}
      - {series: 'vtrain_rank_compute_seconds_total{job_id="uneven", rank="0"}', values: 0+25x30}
      - {series: 'vtrain_rank_data_wait_seconds_total{job_id="uneven", rank="0"}', values: 0x30}
      - {series: 'vtrain_rank_steps_total{job_id="uneven", rank="1"}', values: 0+10x30}
      - {series: 'vtrain_rank_compute_seconds_total{job_id="uneven", rank="1"}', values: 0+30x30}
      - {series: 'vtrain_rank_data_wait_seconds_total{job_id="uneven", rank="1"}', values: 0+20x30}
      - {series: 'vtrain_rank_steps_total{job_id="slow", rank="0"}', values: 0+1x30}
      - {series: 'vtrain_rank_compute_seconds_total{job_id="slow", rank="0"}', values: 0+59x30}
      - {series: 'vtrain_rank_data_wait_seconds_total{job_id="slow", rank="0"}', values: 0x30}
    alert_rule_test:
      - {alertname: VtrainRankStraggler, eval_time: 10m}
      - alertname: VtrainRankStraggler
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job_id: uneven, rank: "1", severity: warning}
            exp_annotations:
              summary: Rank 1 of uneven takes 2.0 times as long as the fastest
              description: All ranks wait for it. vtrain_rank_info names its host and GPU.

  - interval: 1m
    input_series:
      - {series: 'vtrain_slots{job="gone", instance="a"}', values: 8x10 stale}
      - {series: 'vtrain_slots{job="moved", instance="a"}', values: 8x10 stale}
      - {series: 'vtrain_slots{job="moved", instance="b"}', values: _x13 8x10}
    alert_rule_test:
      - {alertname: VtrainCoordinatorDown, eval_time: 14m}
      - alertname: VtrainCoordinatorDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: gone, severity: critical}
            exp_annotations:
              summary: The coordinator of gone cannot be scraped
              description: Jobs run on, but none starts or restarts, and no other vtrain alert can fire.
