# Prometheus alert rules for faultledger, scraped as the job "faultledger".
# Every API server reports the same gauges, hence `max by`; each counts only its own requests, hence `sum by`.
groups:
  - name: faultledger
    rules:
      - alert: FaultledgerDown
        expr: absent(up{job="faultledger"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No faultledger API can be scraped, so faults may be going unrecorded.
          description: Ask /readyz. A 503 means that Postgres is away; no answer, that the API is.

      - alert: FaultledgerNoWorker
        expr: max(faultledger_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker is running. Reports are logged, but nothing is decided.
          description: Start `faultledger worker`. It catches up from the log.

      - alert: FaultledgerFoldLagging
        expr: max by (cluster) (faultledger_fold_lag_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Decisions for {{ $labels.cluster }} are {{ $value | humanizeDuration }} behind its log."
          description: Run `faultledger status`. If it names no problem, the workers are short of CPU.

      - alert: FaultledgerNotPublishing
        expr: max by (cluster) (faultledger_unpublished_decision_age_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A decision for {{ $labels.cluster }} has not reached Redis after {{ $value | humanizeDuration }}."
          description: Check Redis. After a restore of Postgres, run `faultledger resync`.

      - alert: FaultledgerProblem
        expr: max by (cluster) (faultledger_problem) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The status of {{ $labels.cluster }} names a problem."
          description: Run `faultledger status`, which says what is wrong and how to fix it.

      - alert: FaultledgerComponentSilent
        expr: max by (cluster, kind) (faultledger_problems{kind=~"apply|page"}) == 1 unless on (cluster) faultledger_shadow == 1
        labels: {severity: critical}
        annotations:
          summary: "`faultledger {{ $labels.kind }}` of {{ $labels.cluster }} has stopped working."
          description: Without `apply`, jobs start on faulty nodes. Without `page`, nobody is paged. Start it, or see its log.

      - alert: FaultledgerGuardTripped
        expr: max by (cluster) (faultledger_guard_tripped) == 1
        labels: {severity: critical}
        annotations:
          summary: "The guard of {{ $labels.cluster }} is keeping faulty nodes in service."
          description: Look for a common cause. Silence a false one, or raise the guard's cap in the policy.

      - alert: FaultledgerNodesEscalated
        expr: max by (cluster) (faultledger_escalated_nodes) > 0 unless on (cluster) faultledger_shadow == 1
        labels: {severity: warning}
        annotations:
          summary: "Automation has given up on {{ $value }} of the nodes of {{ $labels.cluster }}."
          description: "`faultledger status` lists them, with the reasons. Fix and `release` each, or `retire` it."

      - alert: FaultledgerNodesOverdue
        expr: max by (cluster) (faultledger_overdue_nodes) > 0 unless on (cluster) faultledger_shadow == 1
        labels: {severity: warning}
        annotations:
          summary: "Nothing will bring back {{ $value }} of the nodes of {{ $labels.cluster }} that are out or down."
          description: "`faultledger status` lists them, with what each waits for."

      - alert: FaultledgerIncidentOpen
        expr: max by (cluster) (faultledger_open_incidents) > 0 unless on (cluster) faultledger_shadow == 1
        labels: {severity: critical}
        annotations:
          summary: "One cause has taken many nodes of {{ $labels.cluster }} out."
          description: "`faultledger incidents` names what they share."

      - alert: FaultledgerAgentsRefused
        expr: max by (cluster) (faultledger_refused_agents) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The tokens of {{ $value }} agents of {{ $labels.cluster }} are refused, so their faults go unseen."
          description: "`faultledger status` names a node and its token. Give the agents new tokens."

      - alert: FaultledgerEntriesRejected
        expr: sum by (cluster) (increase(faultledger_rejected_entries_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Entries for {{ $labels.cluster }} keep being rejected, so faults may be missed."
          description: The API's log names the token and the reason.

      - alert: FaultledgerRefusingRequests
        expr: sum by (status) (increase(faultledger_refused_requests_total{status=~"429|5.."}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The API keeps answering {{ $labels.status }}."
          description: 429 is a flood from a client, 503 is Postgres, and 500 has its cause in the API's log.

      - alert: FaultledgerClockJumped
        expr: max(abs(faultledger_clock_skew_seconds)) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The database's clock has jumped, and log time no longer follows it.
          description: Set the clock right. If it is right, run `faultledger resync --clock`.
