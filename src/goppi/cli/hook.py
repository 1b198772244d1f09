import os
import sys

import click

from goppi.cli.common import named_workspace
from goppi.hosts.registry import HOSTS

HOST_NAME = click.Choice(list(HOSTS))


@click.command()
@click.argument("host", type=HOST_NAME)
@click.option("--observe", is_flag=True, help="Record what the hooks would decide, and let it all go on.")
def command(host: str, observe: bool) -> None:
    """Answer one hook event from HOST, read from standard input, in this process.

    The command that `goppi install` writes gives the same answers through a resident engine, and much faster.
    """
    from goppi.api.hooks import HookEngines, answer_hook
    from goppi.core.events import MAX_EVENT_BYTES
    from goppi.hosts.entries import SCOPE_VARIABLE
    from goppi.system.streams import protected_stdout

    given = sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)
    while sys.stdin.buffer.read(1 << 20):  # A host may take a broken pipe for a crash, and let the call run.
        pass
    environ = dict(os.environ)
    if workspace := named_workspace():
        environ["GOPPI_WORKSPACE"] = os.path.abspath(workspace)
    if observe:
        environ[SCOPE_VARIABLE] = "command-observe"
    with protected_stdout() as out:  # A stray line before the answer would make the host ignore it.
        out.write(answer_hook(host, given, os.curdir, environ, HookEngines()))
