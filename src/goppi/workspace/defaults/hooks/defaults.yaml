# The controls that every workspace starts with. `disable` in harness.yaml switches off any that is not locked.
- id: tiers
  description: Irreversible calls need approval, and forbidden tools are refused.
  control: tiers

- id: self_protection
  description: The agent cannot approve its own calls, change the record or switch goppi off.
  control: self_protection
  locked: true

- id: snapshots
  description: Unsaved work is copied before a call that may write, so that `goppi undo` can bring it back.
  control: snapshots

- id: secrets
  description: A commit, a push or a message that would carry a secret needs approval, as does reading a file of them.
  control: secrets

- id: stuck_loop
  description: Repetition with no new evidence draws a warning, and then stops the run.
  loop: {}

- id: path_grounding
  description: A guessed path is answered with the nearest real ones.
  paths: {}

- id: valid_arguments
  description: Invalid arguments get one more try, and then a person takes over.
  control: arguments

- id: questions
  description: The agent's question waits in the approval queue for a person's answer.
  event: pre_tool_use
  when: {tool_name: ask_person}
  decision: require_approval
  code: needs_person
  reason: Only a person can answer this.
  locked: true
