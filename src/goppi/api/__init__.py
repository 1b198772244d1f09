"""What programs import: `Harness`, `run_suite`, and the resident engine.

Offers: call_changes, checking, direct_calls, explaining, harness, hook_client, hooks, hosts, mcp, pruning, resident,
suite_work, suites, task_states, undoing.
"""
