id: run_budget
event: [pre_model_call, pre_tool_use, on_cost_update]
limits:
  max_run_cost_usd: 0.25
  max_model_calls: 15
  max_tool_calls: 20
