id: repeat_and_gate
event: before_suite
controls:
  repeat: 5
  min_success_rate: 0.7
  max_suite_cost_usd: 20
