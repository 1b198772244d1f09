model: simulated:simulation.py:agent
user_model: simulated:simulation.py:customer
