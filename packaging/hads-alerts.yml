# Prometheus alert rules for the metrics of hads. Name this file under rule_files.
groups:
  - name: hads
    rules:
      - alert: HadsNoPrimary
        expr: hads_primary_available == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No node takes the writes of {{ $labels.instance }}."
          description: Run hads status, which says why.
      - alert: HadsCommitsStalled
        expr: hads_node_commits_stalled == 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "Commits on {{ $labels.db_client_connection_pool_name }} wait for a synchronous replica."
          description: Bring the replica back. Until then, writes hang.
      - alert: HadsLostWrites
        expr: increase(hads_lost_writes_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A failover has lost writes that {{ $labels.instance }} was told had committed."
          description: Run hads events. hads check shows the settings that allow this.
      - alert: HadsUnknownOutcomes
        expr: increase(hads_unknown_outcomes_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "Writes of {{ $labels.instance }} may or may not have committed."
          description: Look in the database. A commit table lets hads find out by itself.
      - alert: HadsCallsUnserved
        expr: increase(hads_unavailable_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "No node could serve some calls of {{ $labels.instance }}."
          description: Run hads status and hads statements.
      - alert: HadsFailover
        expr: increase(hads_failovers_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The writes of {{ $labels.instance }} have moved to another server."
          description: If that was not planned, hads events tells what led to it.
      - alert: HadsReadsUnproven
        expr: increase(hads_reads_unproven_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Reads of {{ $labels.instance }} could not be shown to be fresh while no primary answered."
          description: Run hads status, which says why no primary answers.
      - alert: HadsOverloaded
        expr: increase(hads_shed_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} sheds calls, because the database is overloaded."
          description: hads statements shows where the time goes.
      - alert: HadsBacklogGrowing
        expr: hads_async_waiting > 100 and deriv(hads_async_waiting[5m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Ever more asynchronous calls of {{ $labels.instance }} wait for a connection."
          description: hads statements shows where the time goes. maxWaiters limits the backlog.
