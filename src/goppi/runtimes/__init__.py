"""What can answer a task, and the turn logic that is the same for all of them.

Offers: agent_process, conversation, given_functions, opening, python, runtime.
"""
