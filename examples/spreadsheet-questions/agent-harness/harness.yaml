model: simulated:simulation.py:reply
