"""Decides on each event, and keeps the record.

Offers: approvals, audit_log, claims, commit, dry_engine, earlier_calls, engine, faults, file_effects, handoff,
hindsight, history, notice_sending, notifications, packets, snapshots, stop_report, tool_tiers, trials.
"""
