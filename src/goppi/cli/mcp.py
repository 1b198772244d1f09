import click

from goppi.api.mcp import serve
from goppi.cli.common import named_workspace, trust_project


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--run-id", metavar="RUN", help="Keep one run, with its budget and approvals, across sessions.")
@click.option("--skill", "skill_id", metavar="SKILL", help="Apply this skill's hooks, and offer only its tools.")
@click.option("--name", metavar="SERVER", help="The client's name for this server, as in mcp__SERVER__TOOL.")
@click.argument("server", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(server: tuple[str, ...], run_id: str | None, skill_id: str | None, name: str | None) -> None:
    """Stand in front of an MCP server that speaks on standard input and output.

    In your client's settings, put `goppi mcp -w /path/to/agent-harness --` before the server's command.
    """
    trust_project(named_workspace())
    serve(named_workspace(), server, run_id, skill_id, name)
