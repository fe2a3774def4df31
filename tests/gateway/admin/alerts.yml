# For `promtool test rules`.
rule_files: [../../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tollgate_store_fault{instance="a", reason="credentials"}', values: 0 0 1x20}
      - {series: 'tollgate_store_fault{instance="a", reason="timeout"}', values: 0 1 0x20}
      - {series: 'tollgate_decisions_total{limit="tight", outcome="passed"}', values: 0+600x20}
      - {series: 'tollgate_decisions_total{limit="tight", outcome="refused"}', values: 0+600x20}
      - {series: 'tollgate_decisions_total{limit="quiet", outcome="refused"}', values: 0+1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) or vector(0)
        eval_time: 2m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: sum by (alertname, reason, limit) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TollgateStoreDegraded", reason="credentials"}', value: 1}
          - {labels: '{alertname="TollgateLimitRefusesMuch", limit="tight"}', value: 1}
