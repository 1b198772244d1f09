id: short_conversations
limits: {max_model_calls: 12}
