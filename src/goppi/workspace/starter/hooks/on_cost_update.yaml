# Once the model has a known price, add `max_run_cost_usd`. Without `applies_to`, a hook covers every run.
id: changelog_budget
event: [pre_model_call, pre_tool_use, on_cost_update]
applies_to: changelog-entry
limits:
  max_model_calls: 25
  max_tool_calls: 40
per: turn
