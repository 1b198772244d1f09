"""Runs with a chosen history."""

from datetime import UTC, datetime, timedelta
from itertools import count

from goppi.core.events import read_event


class Recorder:
    """Makes runs through the real engine, at chosen times."""

    def __init__(self, project):
        self.project = project
        self.now = datetime.now(UTC) - timedelta(hours=1)
        self._ids = count()
        self.reload()

    def reload(self):
        self.harness = self.project.load()

    def event(self, name, run_id="r", **fields):
        self.now += timedelta(seconds=1)
        return self.harness.engine.decide(read_event({"event": name, **fields}, run_id), at=self.now)

    def call(self, tool, run_id="r", /, *, status="ok", result=None, agent=None, seconds=None, **arguments):
        call = {"tool_name": tool, "arguments": arguments, "call_id": f"c{next(self._ids)}"}
        call |= {"agent_type": agent, "agent_id": agent}
        decision = self.event("pre_tool_use", run_id, **call)
        if decision.proceeds:
            result = result or f"result of {call['call_id']}"
            self.event("post_tool_use", run_id, **call, status=status, result=result, seconds=seconds)
        return decision

    def shell(self, command, run_id="r", **outcome):
        return self.call("shell", run_id, command=command, **outcome)
