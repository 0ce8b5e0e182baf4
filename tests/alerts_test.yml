# For `promtool test rules`. Two instances report the same service, and each fault alerts once.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'consensa_member_status{job="j",instance="a",member="m",status="excluded"}', values: 0x9 1x30}
      - {series: 'consensa_member_status{job="j",instance="b",member="m",status="excluded"}', values: 0x9 1x30}
      - {series: 'consensa_member_status{job="j",instance="a",member="n",status="healthy"}', values: 1x40}
      - {series: 'consensa_blend_status{job="j",instance="a",status="degraded"}', values: 0x9 1x30}
      - {series: 'consensa_blend_status{job="k",instance="c",status="shifted"}', values: 0x9 1x30}
      - {series: 'consensa_store_up{job="j",instance="a"}', values: 1x40}
      - {series: 'consensa_store_up{job="j",instance="b"}', values: 1x9 0x30}
      - {series: 'consensa_member_calls_total{job="j",instance="a",member="m"}', values: 0+100x40}
      - {series: 'consensa_member_failures_total{job="j",instance="a",member="m"}', values: 0+6x9 80+30x30}
      - {series: 'consensa_member_failures_total{job="j",instance="b",member="m"}', values: 0+6x9 80+30x30}
      - {series: 'consensa_requests_total{job="j",instance="a",route="/v1/predict",code="200"}', values: 0+100x40}
      - {series: 'consensa_requests_total{job="j",instance="a",route="/v1/labels",code="503"}', values: 0x9 5+5x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="ConsensaBlendDegraded"}', value: 1}
          - {labels: '{alertname="ConsensaBlendShifted"}', value: 1}
          - {labels: '{alertname="ConsensaMemberBroken"}', value: 1}
          - {labels: '{alertname="ConsensaMemberCallsFail"}', value: 1}
          - {labels: '{alertname="ConsensaStoreDown"}', value: 1}
          - {labels: '{alertname="ConsensaServerErrors"}', value: 1}
