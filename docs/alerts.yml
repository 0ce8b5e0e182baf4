# Example alert rules for `consensa serve`. List this file under `rule_files` in prometheus.yml.
#
# Every instance on a store reports the figures of the whole service. So the rules take the `max`
# over instances and never their `sum`, and one fault raises one alert. Give each blend its own job.
groups:
  - name: consensa
    rules:
      - alert: ConsensaBlendDegraded
        expr: max by (job) (consensa_blend_status{status="degraded"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Labels show that the blend does worse than at fitting.

      - alert: ConsensaBlendShifted
        expr: max by (job) (consensa_blend_status{status="shifted"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The blend's outputs are unusual, or most members are in dispute.

      - alert: ConsensaMemberBroken
        expr: max by (job, member) (consensa_member_status{status=~"excluded|repaired"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is left out or repaired; /v1/status says why."

      - alert: ConsensaMemberCallsFail
        expr: >
          max by (job, member) (rate(consensa_member_failures_total[5m]))
          > 0.1 * max by (job, member) (rate(consensa_member_calls_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the calls to {{ $labels.member }} fail."

      - alert: ConsensaStoreDown
        expr: min by (job) (consensa_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker cannot reach the store. It still predicts, but takes no labels.

      - alert: ConsensaServerErrors
        expr: >
          sum by (job) (max by (job, route, code) (rate(consensa_requests_total{code=~"5.."}[5m])))
          > 0.01 * sum by (job) (max by (job, route, code) (rate(consensa_requests_total[5m])))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the requests fail on the server's side.
