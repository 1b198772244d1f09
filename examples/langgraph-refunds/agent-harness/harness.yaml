runtime: python:agent.py:answer
