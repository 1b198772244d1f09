"""The own agent loop, and the other ways to put a task to an agent."""
