# A check on save. The agent is told at once what is wrong with the file that it has just written.
id: changelog_stays_well_formed
event: post_tool_use
applies_to: changelog-entry
when:
  tool_name: [write_file, edit_file]
  path: CHANGELOG.md
evaluators: changelog_has_unreleased
decision: warn
