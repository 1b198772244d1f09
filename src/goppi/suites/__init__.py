"""Runs a skill's fixtures repeatedly under the hooks, and says how reliable the agent is.

Offers: cases, columns, matrix, matrix_report, guest_suites, plan, reading, results, running, stub_periods, upkeep.
"""
