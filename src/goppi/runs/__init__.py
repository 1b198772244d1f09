"""Any run, whoever ran it: its status, its report and result files, the index of all runs, and pruning.

Offers: checks, cores, index, periods, pruning, report, result_files, results, sessions, stats, status, suite_locks,
summaries.
"""
