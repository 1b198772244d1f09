"""What programs import: `Harness`, and the resident engine.

Offers: checking, direct_calls, explaining, harness, hook_client, hooks, hosts, mcp, pruning, resident, undoing.
"""
