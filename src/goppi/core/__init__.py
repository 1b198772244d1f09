"""The vocabulary that every other layer shares. Nothing here does I/O or names a vendor.

Offers: callers, chats, command_patterns, conditions, data_changes, decisions, echoes, error_text, errors, evaluation,
events, expectations, extras, fixtures, gaps, hooks, hosts, line_diffs, masking, matching, messages, model_settings,
names, notices, patterns, policy, programs, python_source, recordings, records, reliability, sandboxing, secrets,
settings, sight, skills, spec, spending, state, stop_reasons, storage, text, tickets, tiers, tool_verbs, trace_hashes,
turn_skills, verdicts, wording.
"""
