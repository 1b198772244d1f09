"""The own agent loop."""
