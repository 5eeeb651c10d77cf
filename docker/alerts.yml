groups:
  - name: streamnb
    rules:
      - alert: NoWorkerIsReady
        expr: absent(streamnb_ready == 1)
        for: 2m
        annotations: {summary: "No worker is processing events."}
      - alert: LagIsGrowing
        expr: sum(streamnb_lag) > 10000 and sum(deriv(streamnb_lag[5m])) > 0
        for: 10m
        annotations: {summary: "Events arrive faster than the workers process them."}
      - alert: ManyRejects
        expr: sum(rate(streamnb_events_total{outcome="rejected"}[5m])) / sum(rate(streamnb_events_total[5m])) > 0.01
        for: 5m
        annotations: {summary: "Over 1% of records are rejected. The rejects topic has the reasons."}
      - alert: LogLossHasRisen
        expr: avg(streamnb_rolling_log_loss) > 1.5 * avg(avg_over_time(streamnb_rolling_log_loss[1d]))
        for: 15m
        annotations: {summary: "The log loss is half as high again as the day's mean."}
      - alert: LabelWindowIsCutShort
        expr: increase(streamnb_evicted_total[10m]) > 0
        annotations: {summary: "Only a sample of the events is learnt. Raise or drop --max-waiting."}
      - alert: CheckpointIsOld
        expr: max(streamnb_checkpoint_age_seconds) > 900
        annotations: {summary: "No checkpoint is being written, so the model log is growing."}
