"""Judging an agent's work: rules, a model as judge, commands, and the ones built in."""
