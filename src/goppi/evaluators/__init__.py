"""Judging an agent's work: rules, a model as judge, commands, and the ones built in.

Offers: adversary, attachments, calibrations, command, command_counts, command_earlier, command_run, expected,
git_commands, judges, registry, schemas, scorers, scoring, skill_use, sources, subjects, text_rules, unseen_calls,
weakening.
"""
