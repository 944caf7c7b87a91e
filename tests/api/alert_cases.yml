# For `promtool test rules`: ten quiet minutes, and then everything goes wrong.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="faultledger", instance="a"}', values: 1x10 0x30}
      - {series: 'up{job="faultledger", instance="b"}', values: 0x40}
      - {series: faultledger_workers, values: 2x10 0x30}
      - {series: 'faultledger_fold_lag_seconds{cluster="c", instance="a"}', values: 1x10 90x30}
      - {series: 'faultledger_fold_lag_seconds{cluster="c", instance="b"}', values: 1x10 90x30}
      - {series: 'faultledger_unpublished_decision_age_seconds{cluster="c"}', values: 0x10 90x30}
      - {series: 'faultledger_problem{cluster="c"}', values: 0x10 1x30}
      - {series: 'faultledger_problems{cluster="c", kind="page"}', values: _x11 1x29}
      - {series: 'faultledger_problems{cluster="c", kind="clock"}', values: 1x40}
      - {series: 'faultledger_guard_tripped{cluster="c"}', values: 0x10 1x30}
      - {series: 'faultledger_rejected_entries_total{cluster="c"}', values: 0x4 1x5 2+1x30}
      - {series: 'faultledger_refused_requests_total{status="503"}', values: 0x10 1+1x30}
      - {series: 'faultledger_refused_requests_total{status="404"}', values: 0+1x40}
      - {series: 'faultledger_escalated_nodes{cluster="c"}', values: 0x10 2x30}
      - {series: 'faultledger_escalated_nodes{cluster="trial"}', values: 2x40}
      - {series: 'faultledger_overdue_nodes{cluster="c"}', values: 0x10 1x30}
      - {series: 'faultledger_overdue_nodes{cluster="trial"}', values: 2x40}
      - {series: 'faultledger_shadow{cluster="c"}', values: 0x40}
      - {series: 'faultledger_shadow{cluster="trial"}', values: 1x40}
      - {series: 'faultledger_refused_agents{cluster="c"}', values: 0x10 1x30}
      - {series: 'faultledger_open_incidents{cluster="c"}', values: 0x10 1x30}
      - {series: faultledger_clock_skew_seconds, values: 0x10 -3600x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="FaultledgerDown"}', value: 1}
          - {labels: '{alertname="FaultledgerNoWorker"}', value: 1}
          - {labels: '{alertname="FaultledgerFoldLagging"}', value: 1}
          - {labels: '{alertname="FaultledgerNotPublishing"}', value: 1}
          - {labels: '{alertname="FaultledgerProblem"}', value: 1}
          - {labels: '{alertname="FaultledgerComponentSilent"}', value: 1}
          - {labels: '{alertname="FaultledgerGuardTripped"}', value: 1}
          - {labels: '{alertname="FaultledgerEntriesRejected"}', value: 1}
          - {labels: '{alertname="FaultledgerRefusingRequests"}', value: 1}
          - {labels: '{alertname="FaultledgerClockJumped"}', value: 1}
          - {labels: '{alertname="FaultledgerNodesEscalated"}', value: 1}
          - {labels: '{alertname="FaultledgerNodesOverdue"}', value: 1}
          - {labels: '{alertname="FaultledgerIncidentOpen"}', value: 1}
          - {labels: '{alertname="FaultledgerAgentsRefused"}', value: 1}
