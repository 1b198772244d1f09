"""What can answer a task, and the turn logic that is the same for all of them.

Offers: conversation, opening, python, runtime.
"""
