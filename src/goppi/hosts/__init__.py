"""The coding agents in which goppi enforces a policy: a folder for each, and what they share."""
