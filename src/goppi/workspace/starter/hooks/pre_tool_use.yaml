# The built-in hooks already hold what cannot be undone, such as `rm -rf` or a forced push. Add your project's own here.
- id: credentials_need_approval
  event: pre_file_write
  when:
    path: ["**/.ssh/**", "**/.aws/credentials", "**/.netrc"]
  decision: require_approval
  reason: This file holds credentials, so a person has to agree to the change.

# To refuse a push until the tests pass, put your command in evaluators/tests.yaml and uncomment both.
# - id: tests_before_push
#   event: pre_tool_use
#   when: {command: git push}
#   evaluators: project_tests
