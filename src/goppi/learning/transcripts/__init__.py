"""Turns the hosts' own transcripts into the events that goppi would have seen."""
