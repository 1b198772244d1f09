"""Reads an existing set-up of agents, skills, tools and hooks, and says what to fix first. It runs nothing it finds.

Offers: auditing, findings, tool_checks.
"""
