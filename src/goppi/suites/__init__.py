"""Runs a skill's fixtures repeatedly under the hooks, and says how reliable the agent is.

Offers: cases, columns, guest_suites, journal, matrix, matrix_report, plan, reading, rescoring, results, running,
single_runs, stub_periods, upkeep.
"""
