"""Any run, whoever ran it: its status, its report and result files, the index of all runs, and pruning."""
