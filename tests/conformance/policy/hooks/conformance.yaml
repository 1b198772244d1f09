# The one policy that every runtime is tested against.
- id: no_forbidden_file
  event: pre_tool_use
  when: {path: "forbidden*"}
  decision: block
  reason: That file is off limits.

- id: deploys_need_approval
  event: pre_tool_use
  when: {path: deployed.txt}
  decision: require_approval
  reason: A person signs off every deployment.

- id: finished_notes
  event: pre_file_write
  when: {path: notes.txt}
  evaluators: [no_placeholder]
  decision: {on_minor_fail: rewrite, on_major_fail: rewrite, max_rewrite_attempts: 2}

- id: two_folders
  when: {command: mkdir}
  limits: {max_tool_calls: 2}

- id: token_budget
  limits: {max_tokens: 12000}

- id: finished_answer
  event: pre_response
  evaluators: [no_placeholder]
  decision: {on_minor_fail: rewrite, on_major_fail: rewrite, max_rewrite_attempts: 2}

- id: no_date_for_devops
  event: pre_tool_use
  when: {agent_type: devops, command: date}
  decision: block
  reason: The devops agent may not run date.

- id: tests_before_done
  event: pre_response
  when: {changed: app.txt}
  evaluators: [app_works]
