# The model that `goppi run` tests. This one is a Python function, so it needs no key and no network.
# For a real one, write `model: anthropic:claude-sonnet-5-5`, or for your own server
# `model: {name: my-model, base_url: "http://127.0.0.1:8000/v1"}`. Then delete simulated_model.py.
model: simulated:simulated_model.py:reply

# To test a coding agent itself, or your own agent, name it in place of the model:
# runtime: claude-code
