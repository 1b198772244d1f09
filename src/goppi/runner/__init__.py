"""The own agent loop.

Offers: agent, toolbox.
"""
