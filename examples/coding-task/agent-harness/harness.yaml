model: simulated:model.py:reply
