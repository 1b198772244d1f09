"""Programs that hand their work to another: containers, and tools run through a package manager or framework."""

import re

from goppi.core.tiers import Effect
from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.guesses import judge_by_verb
from goppi.shell.scope import UNKNOWN_FOLDER, Scope
from goppi.shell.values import unknown

_NEW_CONTAINER = unknown("$(the new container)")
_SHELL_ESCAPE = re.compile(r"\s*(?::?!|(?:shell|spawn|exec)\s)\s*(.+)")


def analyze_compose(call: Call) -> str | None:
    """`docker compose ...` is `docker-compose ...`, and `docker container run` is `docker run`."""
    program = "docker-compose" if call.arguments.operands[0] == "compose" else call.name
    commands = call.ledger.commands
    inner = len(commands)
    output = call.run([program, *call.arguments.words[call.arguments.places[0] + 1 :]])
    commands[inner - 1][2:] = commands[inner][1:]  # Without the global options, for hooks' patterns.
    return output


def analyze_tool(call: Call) -> str | None:
    """As in `yarn prisma migrate reset`, where the subcommand is itself a program."""
    return call.run(list(call.arguments.words[call.arguments.places[0] :]))


def analyze_container(call: Call) -> str | None:
    """A new container has nothing to lose but what is mounted in it, and what it can reach over the network."""
    arguments, ledger = call.arguments, call.ledger
    subcommand = arguments.operands[0]
    if subcommand == "build":
        call.does("reversible", "builds an image")
        ledger.images.update(arguments.values("-t", "--tag"))
        return None
    if subcommand in ("rm", "rmi"):
        own = ledger.images if subcommand == "rmi" else ledger.containers
        summary = "deletes images" if subcommand == "rmi" else "deletes containers and what was written in them"
        call.does("reversible" if call.operands and own.issuperset(call.operands) else "irreversible", summary)
        return None
    call.does("reversible", "starts a container")
    ledger.containers.update([*arguments.values("--name"), _NEW_CONTAINER])
    first = len(ledger.effects)
    call.run(arguments.values("--entrypoint") + call.operands[1:], Scope.elsewhere())
    if not arguments.has("-v", "--volume", "--mount", "--volumes-from", "--privileged", "--device"):
        for index, effect in enumerate(ledger.effects[first:], first):
            if effect.kind in ("write", "delete"):
                summary = f"{effect.summary} in the new container"
                ledger.effects[index] = Effect("run", "reversible", summary, None, effect.command)
    return _NEW_CONTAINER if subcommand == "create" or arguments.has("-d", "--detach") else None


def analyze_keys(call: Call) -> None:
    """Keys typed into a terminal, which may be prose for another program."""
    call.does("reversible", "types into a terminal")
    call.run_possible_commands(call.operands, Scope(UNKNOWN_FOLDER))


def analyze_escapes(call: Call) -> None:
    """Editors, debuggers and expect, whose own commands can hand a line to the shell."""
    lines = [line for text in call.arguments.values("-c", "--cmd", "-ex") for line in re.split(r"[;\n]", text)]
    call.run_possible_commands([found[1] for line in lines if (found := _SHELL_ESCAPE.match(line))], call.scope)


def analyze_tasks(call: Call) -> None:
    """Task runners, which run each of their operands: `make build deploy` deploys."""
    options = [word for word in call.arguments.words if word.startswith("--")]
    for index, task in enumerate(call.operands[: call.arguments.dashes] or [""]):
        if index and "=" not in task:
            call.ledger.begin_command([call.name, task, *options])
        call.arguments = Arguments([task, *options], ())
        judge_by_verb(call, call.name, False)


def analyze_snippet(call: Call) -> None:
    """Code given to a framework's console, such as `rails runner` or `manage.py shell -c`."""
    from goppi.shell.analyzers import code, python

    texts = call.arguments.values("-c", "--command", "-e", "--eval", "--execute") or call.operands[:1]
    text = "\n".join(texts) or call.stdin or ""
    if call.name in ("manage.py", "django-admin"):
        python.follow(call, text)
    else:
        code.follow(call, text)
