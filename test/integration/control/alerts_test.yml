# For `promtool test rules`. Each series is healthy for ten minutes, and then shows its fault.
rule_files:
  - ../../../packaging/hads-alerts.yml
evaluation_interval: 30s
tests:
  - interval: 1m
    input_series:
      - series: hads_primary_available{instance="app"}
        values: 1x10 0x30
    alert_rule_test:
      - {eval_time: 11m, alertname: HadsNoPrimary}
      - eval_time: 13m
        alertname: HadsNoPrimary
        exp_alerts:
          - exp_labels: {severity: critical, instance: app}
            exp_annotations:
              summary: No node takes the writes of app.
              description: Run hads status, which says why.
  - interval: 1m
    input_series:
      - series: hads_node_commits_stalled{instance="app", db_client_connection_pool_name="db1"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 11m, alertname: HadsCommitsStalled}
      - eval_time: 12m
        alertname: HadsCommitsStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: app, db_client_connection_pool_name: db1}
            exp_annotations:
              summary: Commits on db1 wait for a synchronous replica.
              description: Bring the replica back. Until then, writes hang.
  - interval: 1m
    input_series:
      - series: hads_lost_writes_total{instance="app"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: HadsLostWrites}
      - eval_time: 12m
        alertname: HadsLostWrites
        exp_alerts:
          - exp_labels: {severity: critical, instance: app}
            exp_annotations:
              summary: A failover has lost writes that app was told had committed.
              description: Run hads events. hads check shows the settings that allow this.
  - interval: 1m
    input_series:
      - series: hads_unknown_outcomes_total{instance="app"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: HadsUnknownOutcomes}
      - eval_time: 12m
        alertname: HadsUnknownOutcomes
        exp_alerts:
          - exp_labels: {severity: critical, instance: app}
            exp_annotations:
              summary: Writes of app may or may not have committed.
              description: Look in the database. A commit table lets hads find out by itself.
  - interval: 1m
    input_series:
      - series: hads_unavailable_total{instance="app"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: HadsCallsUnserved}
      - eval_time: 12m
        alertname: HadsCallsUnserved
        exp_alerts:
          - exp_labels: {severity: critical, instance: app}
            exp_annotations:
              summary: No node could serve some calls of app.
              description: Run hads status and hads statements.
  - interval: 1m
    input_series:
      - series: hads_failovers_total{instance="app"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: HadsFailover}
      - eval_time: 12m
        alertname: HadsFailover
        exp_alerts:
          - exp_labels: {severity: warning, instance: app}
            exp_annotations:
              summary: The writes of app have moved to another server.
              description: If that was not planned, hads events tells what led to it.
  - interval: 1m
    input_series:
      - series: hads_reads_unproven_total{instance="app"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: HadsReadsUnproven}
      - eval_time: 12m
        alertname: HadsReadsUnproven
        exp_alerts:
          - exp_labels: {severity: warning, instance: app}
            exp_annotations:
              summary: Reads of app could not be shown to be fresh while no primary answered.
              description: Run hads status, which says why no primary answers.
  - interval: 1m
    input_series:
      - series: hads_shed_total{instance="app"}
        values: 0x10 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: HadsOverloaded}
      - eval_time: 12m
        alertname: HadsOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: app}
            exp_annotations:
              summary: app sheds calls, because the database is overloaded.
              description: hads statements shows where the time goes.
  - interval: 1m
    input_series:
      - series: hads_async_waiting{instance="app"}
        values: 500x10 600+100x30
    alert_rule_test:
      - {eval_time: 12m, alertname: HadsBacklogGrowing}
      - eval_time: 17m
        alertname: HadsBacklogGrowing
        exp_alerts:
          - exp_labels: {severity: warning, instance: app}
            exp_annotations:
              summary: Ever more asynchronous calls of app wait for a connection.
              description: hads statements shows where the time goes. maxWaiters limits the backlog.
