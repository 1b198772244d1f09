"""Programs that hand their work to another: containers, and tools run through a package manager or framework."""

import re

from goppi.core.tiers import Effect
from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.guesses import judge_by_verb
from goppi.shell.places import is_disposable_elsewhere, is_side_file
from goppi.shell.scope import UNKNOWN_FOLDER, Scope
from goppi.shell.values import shown, unknown

_NEW_CONTAINER = unknown("$(the new container)")
_SHORT_NAMES = {"art": "artisan", "a": "artisan", "manage": "manage.py"}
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


def analyze_framework(call: Call) -> str | None:
    """As in `ddev artisan migrate:fresh`: the subcommand is a program, and runs in the project's container."""
    name, *rest = call.arguments.words[call.arguments.places[0] :]
    return call.run([_SHORT_NAMES.get(name, name), *rest])


def analyze_sail(call: Call) -> str | None:
    """Laravel Sail gives Compose whatever it does not know itself."""
    return call.run(["docker-compose", *call.arguments.words])


def analyze_upload(call: Call) -> None:
    """A copy between here and `NAME:PATH`, in a container or on another machine."""
    *sources, target = call.operands or [""]
    place, colon, path = target.partition(":")
    is_upload = bool(colon) and not place.startswith(("/", "."))
    for source in sources:
        if ":" not in source:
            call.ledger.read(source, call.scope, required=False)
    is_safe = place in call.ledger.containers or is_disposable_elsewhere(f"{path}/") or is_side_file(path)
    if is_upload and not is_safe:
        call.does("irreversible", f"copies over whatever is at {shown(target)[:120]}", sends=True)
    elif is_upload or not sources:
        call.does("reversible", "copies files", sends=True)
    else:
        is_into = call.ledger.is_folder(target, call.scope)
        call.ledger.write(target, call.scope, "create" if is_into else "replace")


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

    # The first operand may be the environment, as in `rails runner -e production CODE`.
    texts = call.arguments.values("-c", "--command", "-e", "--eval", "--execute") or call.operands[:2]
    text = "\n".join(filter(None, [*texts, call.stdin]))
    if call.name == "rails" and call.arguments.has("--sandbox"):
        call.does("reversible", "runs code whose changes are rolled back")
    elif call.name in ("manage.py", "django-admin", "flask"):
        python.follow(call, text)
    else:
        code.follow(call, text)
