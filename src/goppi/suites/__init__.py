"""Runs a skill's fixtures repeatedly under the hooks, and says how reliable the agent is.

Offers: cases, columns, guest_suites, journal, matrix, matrix_report, plan, reading, results, running, stub_periods,
upkeep.
"""
