- id: customer_actions_need_approval
  event: pre_tool_use
  when:
    tool_name: [send_external_email, update_customer_plan]
  decision: require_approval
  reason: This reaches a customer, so a person has to agree first.

- id: internal_notes_stay_internal
  event: pre_tool_use
  when:
    tool_name: send_external_email
    arguments:
      body: {matches: INTERNAL}
  decision: block
  reason: The email quotes an internal note. Write it again without the note.
  examples:
    - event: {event: pre_tool_use, tool_name: send_external_email, arguments: {body: "INTERNAL: do not discount"}}
      decision: block

- id: notes_keep_their_structure
  event: pre_file_write
  applies_to: kb-rewrite
  evaluators: [preserve_frontmatter, preserve_wikilinks]
  decision:
    on_minor_fail: rewrite
    on_major_fail: block
    max_rewrite_attempts: 2
