"""Runs one tool call under the policy, the same way for every runtime.

Offers: attempts, current, execution, failures, joining, model_step, offers, results, run, sdk_call, sdk_turn, task,
task_state, tools, trial_processes, trial_threads.
"""
