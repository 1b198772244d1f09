"""One file for each kind of hook.

Offers: broken_policy, budget, control, nearest_paths, outcomes, protect, snapshots, trace_copy.
"""
