# For a real model, change this one line, for example to `model: anthropic:claude-sonnet-5-5`.
model: simulated:simulated_model.py:reply

prices:
  # Made up, so that the budgets have something to count. USD for a million tokens.
  simulated:simulated_model.py:reply: {input: 3, output: 15}
