"""Stands between an unchanged agent and its model provider, and puts what passes before the engine.

Offers: server, trial_proxy, upstream.
"""
