"""Translation to and from the programs that run agents. No policy logic."""
