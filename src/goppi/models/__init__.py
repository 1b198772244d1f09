"""Clients for models, real and simulated, and what their tokens cost.

Offers: client, endpoints, prices, providers, remote, settings, simulated, translation, upstreams.
"""
