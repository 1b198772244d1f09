# An answer that fails goes back to the agent with the reason.
id: answer_says_what_changed
event: pre_response
applies_to: changelog-entry
evaluators: rewrite_summary_exists
decision:
  on_minor_fail: rewrite
  on_major_fail: block
  max_rewrite_attempts: 2
