"""Runs one tool call under the policy, the same way for every runtime."""
