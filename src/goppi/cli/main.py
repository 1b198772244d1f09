"""The `goppi` command. A subcommand's module is imported only when it runs, so that help is instant."""

import gc
import importlib
import io
import signal
import sys
import warnings

import click

from goppi import __version__
from goppi.system.exiting import leaving_threads_behind

# Each is `command` in goppi.cli.NAME.
COMMANDS = {
    "Set up": {
        "init": "Create agent-harness/ with rules that fit this repository.",
        "check": "Validate the workspace and run its hooks' examples.",
        "policy": "Show the merged policy, or compare several.",
        "explain": "Say which hook decides on a command, and why.",
        "trust": "Let this project's workspace run code and loosen defaults.",
        "schema": "Print the JSON Schema of a kind of file, for editors.",
    },
    "Measure": {
        "run": "Run fixtures repeatedly and say how reliable the agent is.",
        "resume": "Continue a suite, run or workflow.",
        "report": "Show the results of a suite or run.",
        "compare": "Compare two suites or two runs.",
        "trace": "Show one run step by step.",
        "calibrate": "Measure an evaluator against people's labels.",
        "critique": "Have a second model look for faults in a change.",
        "qualify": "Measure a model server against thresholds.",
    },
    "Enforce": {
        "install": "Enforce the policy in a coding agent.",
        "uninstall": "Remove goppi from a host's settings.",
        "doctor": "Test the installed hooks end to end.",
        "approvals": "List and answer what waits for a person.",
        "changes": "List what each call of a run changed.",
        "undo": "Take back a turn, a call or a whole run.",
        "accept": "Accept a run's changes to protected files and tests.",
        "lift": "Let a stopped run go on.",
        "decide": "Answer events given as JSON Lines, for any language.",
        "hook": "Answer one event from a host.",
        "mcp": "Stand in front of an MCP server.",
        "serve": "Open the web page and the HTTP API.",
        "worker": "Run trials for suites handed to Temporal.",
    },
    "Verify": {
        "verify": "Run a command check and keep its receipt.",
        "validate": "Check a file against a JSON Schema.",
        "workflow": "Run steps with contracts between them.",
        "handoff": "Print a brief for the next session.",
        "memory": "Record and list decisions and context.",
    },
    "Learn": {
        "audit": "Review existing agents, skills and tools.",
        "import": "Turn a host's transcripts into runs, or a promptfoo config into fixtures.",
        "replay": "Put recorded runs through a policy.",
        "stats": "Show calls, failures and cost by tool, agent and hook.",
        "promote": "Draft remedies for repeated trouble.",
        "export": "Send traces to OpenTelemetry.",
        "prune": "Remove old runs.",
    },
}

_MODULES = {"import": "import_"}


def _remember_workspace(context: click.Context, _: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta["goppi.workspace"] = value


def _accept_workspace(command: click.Command) -> click.Command:
    if all("-w" not in parameter.opts for parameter in command.params):
        command.params.append(
            click.Option(
                ["-w", "--workspace"],
                metavar="DIR",
                expose_value=False,
                callback=_remember_workspace,
                help="The workspace. By default, the nearest agent-harness/.",
            )
        )
    for inner in getattr(command, "commands", {}).values():
        _accept_workspace(inner)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            from goppi.core.errors import nearest

            meant = nearest(cmd_name, self.list_commands(ctx))
            ctx.fail(f"There is no command '{cmd_name}'." + (f" Did you mean '{meant}'?" if meant else ""))
        return _accept_workspace(importlib.import_module(f"goppi.cli.{_MODULES.get(cmd_name, cmd_name)}").command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), summary) for name, summary in section.items()])

    def invoke(self, ctx: click.Context) -> object:
        from goppi.cli.common import reporting_errors

        with reporting_errors():
            return super().invoke(ctx)


@_accept_workspace
@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="goppi")
def goppi() -> None:
    """Enforce one policy wherever your agent runs, and measure how reliable it is.

    Exit codes: 0 fine, 1 a gate or check failed, 2 bad usage or configuration, 3 incomplete.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # goppi makes many small objects and few cycles, so the default of a collection every 700 only costs time.
    gc.set_threshold(50_000)
    # A library's warning, such as that a model is retired, is of use to the user; its source line is not.
    warnings.formatwarning = lambda message, *_, **__: f"goppi: warning: {message}\n"
    # A CI system's SIGTERM counts as Ctrl-C, so that checks and agents end with goppi.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # So does a closed terminal, unless under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with leaving_threads_behind():
        goppi(prog_name="goppi")
