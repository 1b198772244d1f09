import os

import click

from goppi.cli.common import open_harness, print_problems, say
from goppi.core.masking import encode
from goppi.web.access import Holder, Keys

DEFAULT_PORT = 8642

_VARIABLES = ("GOPPI_TOKEN", "GOPPI_APPROVERS", "GOPPI_SUBMIT_TOKEN")
_SHORTEST_TOKEN_ON_A_NETWORK = 16
_GIVEN = "(the one that was given)"


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 takes any free port."
)
@click.option("--name", help="Your name in the audit log. By default, your login.")
@click.option("--token", envvar="GOPPI_TOKEN", show_envvar=True, help="Your approver token.")
@click.option(
    "--approver",
    "approvers",
    multiple=True,
    metavar="NAME[=TOKEN]",
    help="Another approver. May be repeated.  [env var: GOPPI_APPROVERS, separated by commas]",
)
@click.option(
    "--submit-token", envvar="GOPPI_SUBMIT_TOKEN", show_envvar=True, help="The agents' token, for /api/decide."
)
@click.option(
    "--allow-host", "hosts", multiple=True, metavar="NAME", help="Also answer to this name, as behind a proxy."
)
@click.option("--json", "as_json", is_flag=True, help="Print the address and the new tokens as one line of JSON.")
def command(
    host: str,
    port: int,
    name: str | None,
    token: str | None,
    approvers: tuple[str, ...],
    submit_token: str | None,
    hosts: tuple[str, ...],
    as_json: bool,
) -> None:
    """Serve the web page and the HTTP API: approvals, suites, runs, labels and statistics.

    It prints two tokens. Send one as `Authorization: Bearer TOKEN`: the submit token to POST /api/decide, and the
    approver token to /api/tickets, /api/runs and the rest. A token that you do not give is made anew at each start.
    """
    from goppi.engine.approvals import login
    from goppi.web.app import create_app
    from goppi.web.server import Listener, warm_up

    entries = approvers or [each for each in os.environ.get("GOPPI_APPROVERS", "").split(",") if each.strip()]
    for variable in _VARIABLES:  # Checks and resumed agents start from this environment.
        os.environ.pop(variable, None)
    harness = open_harness(strict=False)
    print_problems(harness.engine.errors, err=True)
    listener = Listener(host, port)
    keys = Keys(1 if listener.is_loopback else _SHORTEST_TOKEN_ON_A_NETWORK)

    def made(holder: Holder, given: str | None) -> str | None:
        """A token that was given is not printed, because the output may be a log."""
        added = keys.add(holder, given)
        return added if given is None else None

    named = [entry.partition("=") for entry in entries]
    tokens = {
        who.strip(): made(Holder(who.strip(), "approve"), own.strip() if has else None) for who, has, own in named
    }
    if (name := name or login()) not in tokens or token:
        tokens = {name: made(Holder(name, "approve"), token), **tokens}
    new_submit_token = made(Holder("agents", "submit"), submit_token)
    app = create_app(harness, keys, [listener.host, *hosts])
    warm_up(
        app.state.site, on_delay=lambda: say("goppi: reading the stored runs. The first time takes longest.", err=True)
    )
    if as_json:
        own = {"url": listener.url, "port": listener.port, "sign_in": _link(listener.url, tokens[name])}
        click.echo(encode({**own, "token": tokens[name], "submit_token": new_submit_token, "approvers": tokens}))
    else:
        _announce(listener.url, tokens, new_submit_token)
    if not listener.is_loopback:
        say("goppi: this is plain HTTP on a network, so tokens can be overheard. Put a TLS proxy in front.", err=True)
    listener.serve(app)


def _link(url: str, token: str | None) -> str:
    return f"{url}/signin?token={token}" if token else f"{url}/signin"


def _announce(url: str, tokens: dict[str, str | None], submit_token: str | None) -> None:
    lines = [f"goppi is serving {url}", ""]
    for name, token in tokens.items():
        lines += [f"Approver token: {token or _GIVEN}", f"  Sign in as {name}: {_link(url, token)}"]
    lines += [
        "  For the page, /api/tickets and /api/runs. Keep it from agents.",
        "",
        f"Submit token: {submit_token or _GIVEN}",
        "  For agents, to POST /api/decide.",
        "",
        "To the API, send the header `Authorization: Bearer TOKEN`. Ctrl-C stops the server.",
    ]
    say("\n".join(lines))
