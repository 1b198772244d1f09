"""Programs that hand their work to another: containers, and tools run through a package manager or framework."""

from goppi.shell.call import Call
from goppi.shell.scope import UNKNOWN_FOLDER, Scope
from goppi.shell.syntax import Unreadable, parse
from goppi.shell.values import shown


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


def analyze_container(call: Call) -> None:
    """A new container has nothing to lose but what is mounted in it, and what it can reach over the network."""
    arguments, ledger = call.arguments, call.ledger
    if arguments.operands[0] == "rm":
        is_own = bool(call.operands) and ledger.containers.issuperset(call.operands)
        call.does("reversible" if is_own else "irreversible", "deletes containers and what was written in them")
        return
    call.does("reversible", "starts a container")
    ledger.containers.update(arguments.values("--name"))
    first = len(ledger.effects)
    call.run(arguments.values("--entrypoint") + call.operands[1:], Scope(UNKNOWN_FOLDER, remote=True))
    if not arguments.has("-v", "--volume", "--mount", "--volumes-from", "--privileged", "--device"):
        ledger.effects[first:] = [effect for effect in ledger.effects[first:] if effect.kind not in ("write", "delete")]


def analyze_keys(call: Call) -> None:
    """Keys typed into a terminal. They may be prose for another program, so only what reads as a command counts."""
    call.does("reversible", "types into a terminal")
    for text in call.operands:
        if " " not in text or not call.shell.catalog.find(text.partition(" ")[0]):
            continue
        try:
            parse(shown(text))
        except Unreadable:
            continue
        call.run_text(text, Scope(UNKNOWN_FOLDER))


def analyze_snippet(call: Call) -> None:
    """Code given to a framework's console, such as `rails runner` or `manage.py shell -c`."""
    from goppi.shell.analyzers import code, python

    texts = call.arguments.values("-c", "--command", "-e", "--eval", "--execute") or call.operands[:1]
    text = "\n".join(texts) or call.stdin or ""
    if call.name in ("manage.py", "django-admin"):
        python.follow(call, text)
    else:
        code.follow(call, text)
