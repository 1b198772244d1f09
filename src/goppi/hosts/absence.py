"""The end of the hook's script: what it answers when goppi is not on the machine, or does not start."""

import json
import shlex

from goppi.hosts.codec import Reply
from goppi.hosts.target import Target

_ENDING = """\
# $found is set if goppi is there, so that it must have failed.
trap - EXIT
given=$(cat)
if {refuses}; then
  case {event} in *'"'{gate}'"'*) printf '%s\\n' {refusal} ;; esac
  echo {reason} >&2
  exit 2
fi
case {event} in
{notices}
  *) echo '{{}}' ;;
esac
exit 0
"""


def ending(target: Target) -> str:
    """The refusal is given in the host's own format too, since a host may show a failed command's whole text."""
    session, again = target.host.session, target.reinstall_command
    fix = f"pip install {shlex.quote(target.source)} && {again}" if target.source else again
    runs = "runs" if target.source else "installs goppi from where the team gets it, and runs"
    run = "run" if target.source else "install goppi from where the team gets it, and run"
    codec, gate = session.codec, session.codec.gates[0]
    reason = f"goppi cannot start, so this project refuses tool calls until a person {runs}: {fix}"
    if target.observe:
        refuses, notice = "false", f"goppi cannot start, so this session is not recorded. To change that, {run}: {fix}"
    elif target.optional:
        refuses = '[ "$x" = 2 ] && [ "$found" ]'
        notice = f"goppi cannot start, so this project's rules and checks are not applied. To apply them, {run}: {fix}"
    else:
        refuses, notice = '[ "$x" = 2 ]', reason
    steps = ("session_start",) if target.observe else ("session_start", "stop")

    def answer(event: str, reply: Reply) -> str:
        return shlex.quote(json.dumps(codec.encode(event, reply)))

    return _ENDING.format(
        refuses=refuses,
        event=f'"\\"${codec.event_variable}\\""' if codec.event_variable else '"$given"',
        gate=gate,
        refusal=answer(gate, Reply(refusal=reason)),
        reason=shlex.quote(reason),
        notices="\n".join(
            f"  *'\"{event}\"'*) printf '%s\\n' {answer(event, Reply(for_person=notice))} ;;"
            for event, step in session.handlers.items()
            if step in steps
        ),
    )
