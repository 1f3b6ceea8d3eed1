# Every monitor of a farm reports the same ledger, so series are merged with max, and never summed, across instances.
# Give each farm a job of its own.
groups:
  - name: farm-recording
    rules:
      # Hits are left out, or a warm cache would hide that everything which really runs fails.
      - record: job_stage:farm_tasks_tried:increase30m
        expr: |
          sum by (job, stage) (
            max by (job, stage, status) (
              increase(farm_tasks_total{status=~"passed|structural-passed|failed|timeout"}[30m])
            )
          )
          - max by (job, stage) (increase(farm_cache_hits_total[30m]))
      - record: job_stage:farm_task_failures:ratio30m
        expr: |
          max by (job, stage) (increase(farm_task_failures_total[30m]))
          / (job_stage:farm_tasks_tried:increase30m > 0.5)
      - record: job_stage:farm_task_timeouts:ratio30m
        expr: |
          max by (job, stage) (increase(farm_task_timeouts_total[30m]))
          / (job_stage:farm_tasks_tried:increase30m > 0.5)

      - record: job:farm_cache_hits:increase1h
        expr: sum by (job) (max by (job, stage) (increase(farm_cache_hits_total[1h])))
      - record: job:farm_cache_lookups:increase1h
        expr: |
          job:farm_cache_hits:increase1h
          + sum by (job) (max by (job, stage) (increase(farm_cache_misses_total[1h])))
      - record: job:farm_cache_hits:ratio1h
        expr: job:farm_cache_hits:increase1h / (job:farm_cache_lookups:increase1h > 0)
      - record: job:farm_cache_hits:ratio1d
        expr: |
          sum_over_time(job:farm_cache_hits:increase1h[1d])
          / (sum_over_time(job:farm_cache_lookups:increase1h[1d]) > 0)

      - record: job_stage:farm_task_wait_seconds:p95_30m
        expr: histogram_quantile(0.95, max by (job, stage, le) (rate(farm_task_wait_seconds_bucket[30m]))) >= 0
      - record: job_stage:farm_task_run_seconds:p95_30m
        expr: histogram_quantile(0.95, max by (job, stage, le) (rate(farm_task_run_seconds_bucket[30m]))) >= 0

      - record: job:farm_store_used:ratio
        expr: max by (job) (1 - farm_store_free_bytes / farm_store_capacity_bytes)
