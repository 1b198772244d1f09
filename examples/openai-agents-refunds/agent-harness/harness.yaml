runtime: python:agent.py:agent
