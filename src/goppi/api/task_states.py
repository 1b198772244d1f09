"""`goppi.task_state()`, for code that is not handed the task: a stub, a tool, or a `command:` agent."""

import atexit
from typing import Any

from goppi.api.direct_calls import trial_in_context, trial_of_process
from goppi.calls.task_state import SharedState
from goppi.core.errors import UsageError


def task_state() -> dict[str, Any]:
    """The `task.state` of the trial in which this code runs. Change it in place."""
    in_context = trial_in_context()
    if not (run := in_context or trial_of_process()):
        raise UsageError("goppi.task_state() is for a stub, a tool or an agent in a trial. A scorer has `work.state`.")
    state = SharedState.of(run.engine.store, run.run_id)
    if not in_context:  # The whole process is the agent, so its turn ends when it exits.
        atexit.unregister(state.save)
        atexit.register(state.save)
    return state.current()
