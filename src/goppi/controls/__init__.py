"""One file for each kind of hook.

Offers: broken_policy, budget, control, custom, gate_on_tests, nearest_paths, oracle, outcomes, protect, snapshots,
trace_copy.
"""
