"""Finds what keeps happening in the recorded runs, and drafts the memory, skill, hook or case that answers it."""
