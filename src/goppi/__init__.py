"""goppi: a provider-free harness for AI agents."""
