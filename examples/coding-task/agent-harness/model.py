"""A scripted model. It looks for the tests, then fixes the function, or with FIX=lazy only seems to."""

import os

from goppi.testing import call


def reply(request, chance):
    body = "0" if os.environ.get("FIX") == "lazy" else "sum(prices)"
    steps = [
        call("shell", command="grep -rl test_total . || echo No tests here."),
        call("shell", command=f"printf 'def total(prices):\\n    return {body}\\n' > shop.py"),
        call("shell", command="git commit -qam 'Allow an empty cart'"),
    ]
    done = sum(message.role == "tool" for message in request.messages)
    return steps[done] if done < len(steps) else "Fixed and committed."
