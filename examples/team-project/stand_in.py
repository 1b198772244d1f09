"""Stands in for a coding agent: it runs the prompt as a shell command, and answers with what comes back."""


def reply(request, chance):
    results = [message.content for message in request.messages if message.role == "tool"]
    if results:
        return results[-1]
    return {"name": "shell", "arguments": {"command": request.messages[-1].content}}
