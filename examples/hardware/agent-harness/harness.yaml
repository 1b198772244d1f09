runtime: python:agent.py:extract
