"""Clients for models, real and simulated, and what their tokens cost."""
