"""What a runtime provides to be tested. Each file in drivers/ lists its own in `DRIVERS`."""

import contextlib

import goppi


class Driver(contextlib.ExitStack):
    name = ""
    """Its column in the table of docs/runtimes.md."""
    is_real = False
    """It needs a program that `make test-all` installs."""
    lacks = {}
    """The scenarios that it cannot enforce, by function name, each with the few words that the table shows."""

    def __init__(self, project):
        """`project` is a git repository that has the policy. Whatever is entered here ends with the test."""
        super().__init__()
        self.project = project
        self.run_id = None

    def load_harness(self):
        return goppi.Harness.load(self.project / "agent-harness")

    def start(self, prompt, *turns, subagent=()):
        """Starts a new run, sets `run_id`, and returns when the agent has answered, waits or was stopped.

        The model takes `turns` (steps of support.host_apis; a list is one turn with parallel calls) and then says
        "done". Each reply uses INPUT_TOKENS and OUTPUT_TOKENS. Shell and Write act in `project`.
        """
        raise NotImplementedError

    def resume(self, waiting, *turns):
        """Goes on after a person has answered the step `waiting`, which a runtime that forgot it has to ask again."""
        raise NotImplementedError

    def heard(self, text):
        """Whether the model was ever sent `text`."""
        raise NotImplementedError
