"""The machine: processes, files and users' Python code.

Offers: back_off, background, channel, code, collector, detached, exiting, file_names, files, forking, imports, keeper,
limits, process_scopes, processes, sandbox, startup, streams, toolchains, trial_git, turns.
"""
