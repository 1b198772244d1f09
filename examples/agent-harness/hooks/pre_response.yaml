- id: sourced_briefs
  event: pre_response
  applies_to: research-brief
  evaluators: citation_check
  decision:
    on_minor_fail: rewrite
    on_major_fail: rewrite
    max_rewrite_attempts: 2

- id: rewrites_are_summarised
  event: pre_response
  applies_to: kb-rewrite
  evaluators: rewrite_summary_exists

- id: reviews_state_a_risk
  event: pre_response
  applies_to: customer-risk-review
  evaluators: risk_is_stated
