"""Works out the effects of one simple command from what the catalog says about its program."""

import functools
import importlib
import os.path
import re
from collections.abc import Callable

from goppi.shell.arguments import Arguments
from goppi.shell.call import Call, Shell
from goppi.shell.catalog import Action, Program
from goppi.shell.guesses import judge_by_verb
from goppi.shell.scope import UNKNOWN_FOLDER, Scope
from goppi.shell.started.runners import follow_runner
from goppi.shell.started.scripts import follow_program
from goppi.shell.statuses import foresee
from goppi.shell.steps import ShellStep
from goppi.shell.values import SETUP, basename, is_known, shown, starts_unknown, word_set

_MODULES = {
    "builtins": "cat echo env eval shell source trap which xargs",
    "code": "code",
    "databases": "redis sql",
    "files": "copy dd format link mktemp move permissions remove rsync tar tee truncate",
    "filters": "awk find lines ls patch sed",
    "folders": "environment generator output",
    "git": "git git_branch git_delete git_init git_paths git_root",
    "hosts": "compose container escapes framework keys sail snippet tasks tool upload",
    "http": "curl forge_api httpie wget",
    "powershell": "powershell",
    "python": "python",
    "state": "cd read set test",
    "windows": "cmd",
}
_OWN_OPTIONS = frozenset({"code", "echo", "eval", "find", "python", "shell", "source", "test"})
"""For these, `--help` or `--dry-run` among the words may be meant for something else."""
_NAMED_BY_VARIABLE = {"$PY": "python", "$SHELL": "sh", "$CXX": "cc"} | {
    f"${name.upper()}": name
    for name in word_set("python python3 pip pytest uv node npm go cargo cc make git sed awk docker kubectl sudo")
}
_NAMES_A_PROGRAM = re.compile(r"\$\{?(?:\w*_)?(?:BIN|BINARY|EXE|CLI|EDITOR|VISUAL|PAGER|BROWSER)\}?", re.IGNORECASE)
_IN_A_FOLDER = re.compile(r"[\w./-]+/(?<!bin/)\0")
_INSTALLED = re.compile(r"^(?:/usr|/usr/local|/opt/homebrew|\0\$PATH.)?/(?:s?bin/)?[^/]+$")
_IN_THIS_SHELL = ("builtin", "command", "noglob", "time")
_AS_ANOTHER_USER = ("sudo", "doas", "pkexec", "run0")
_NOT_DRY = ("none", "false", "0", "no")


def dispatch(shell: Shell, words: list[str], scope: Scope, stdin: str | None) -> str | None:
    """Only a wrapper is left without an effect of its own, which is how hooks' conditions know it for one."""
    ledger = shell.ledger
    name = _program_name(words[0])
    program = shell.catalog.find(name) or shell.catalog.find(name.lower())
    if program is None and name.startswith("git-"):
        return shell.run_words(["git", name[4:], *words[1:]], scope, stdin)
    action, skipped, arguments = _choose(program, words[1:]) if program else (None, 0, Arguments(words[1:], ()))
    start = arguments.places[0] if program and program.global_options and arguments.places else 0
    ledger.begin_command([name, *words[1 + start :]])
    call, effects = Call(shell, name, arguments, scope, stdin), len(ledger.effects)
    ledger.steps.append(step := _step(call, start))
    steps = len(ledger.steps)
    output = _judge(call, words[0], action, skipped)
    step.changes.inner_steps = len(ledger.steps) - steps
    step.changes.runs_program = any(
        each.kind == "run" and each.command == call.index for each in ledger.effects[effects:]
    )
    step.changes.only_reads = all(each.kind == "read" for each in ledger.effects[effects:])
    if len(ledger.effects) == effects:
        call.does("read", f"runs {shown(name)[:80]}")
    return foresee(call, output)


def _step(call: Call, start: int) -> ShellStep:
    scope, words, variables = call.scope, list(call.arguments.words), {}
    cwd = scope.cwd
    if call.name == "git":
        variables = {name: each[0].text for name, each in scope.bindings.items() if name.startswith("GIT_")}
        for folder in Arguments(words[:start], ("-C", "-c")).values("-C"):
            cwd = os.path.normpath(os.path.join(UNKNOWN_FOLDER if starts_unknown(folder) else cwd, folder))
    is_captured = call.ledger.substitutions > 0
    return ShellStep(
        call.name, words, start, cwd, scope.remote, call.shell.is_in_file, is_captured, call.stdin, variables
    )


def _program_name(word: str) -> str:
    name = basename(word)
    if not is_known(name):
        return _NAMED_BY_VARIABLE.get(shown(name), name)
    return name.partition("@")[0] or name


def _judge(call: Call, word: str, action: Action | None, skipped: int) -> str | None:
    name = call.name
    if not is_known(name):
        # `./scripts/$name` and `$APP_BIN` are unknown programs. Any other variable may hold a whole command.
        if _NAMES_A_PROGRAM.fullmatch(shown(name)) or _IN_A_FOLDER.match(word):
            judge_by_verb(call, shown(name), False)
        else:
            call.runs_unseen()
    elif ("*" in name or "?" in name) and _INSTALLED.search(word) and not call.shell.catalog.find(name.rstrip("*")):
        call.runs_unseen()
    elif "/" in word and _runs_own_script(call, word):
        pass
    else:
        return _judge_program(call, word, action, skipped)
    return None


def _judge_program(call: Call, word: str, action: Action | None, skipped: int) -> str | None:
    name = call.name
    is_local = "/" in word and not _INSTALLED.search(word)
    if ("/" in word or word.endswith(".py")) and not call.shell.catalog.is_users(name, action):
        follow_program(call, word)
    if _only_looks(call, action):
        call.does("read", f"shows what {name} would do")
    elif action is None:
        follow_runner(call)
        judge_by_verb(call, name, False)
    else:
        if is_local:  # `./install` need not be the program we know.
            call.does("reversible", f"runs {shown(word)[:80]}")
        call.operands = call.arguments.operands[skipped:]
        return _apply(call, action, skipped)
    return None


def _choose(program: Program, words: list[str]) -> tuple[Action, int, Arguments]:
    arguments = Arguments(words, program.takes_value, program.default.spec.wraps)
    if found := _first_rule(program, arguments, program.takes_value):
        return found
    # What stood first may be the value of an option that we do not know, as in `aws --new-option 5 s3 rb`.
    place = next(iter(arguments.places), 0)
    if place and words[place - 1].startswith("-") and program.rules and program.default.spec.wraps is None:
        takes_value = program.takes_value | {words[place - 1]}
        found = _first_rule(program, Arguments(words, takes_value), takes_value)
        if found and found[0].spec.tier == "irreversible":
            return found
    return program.default, 0, arguments


def _first_rule(
    program: Program, arguments: Arguments, takes_value: frozenset[str]
) -> tuple[Action, int, Arguments] | None:
    for rule in program.rules_for(arguments.operands[0] if arguments.operands else "") if program.rules else ():
        own = arguments
        if not rule.takes_value <= takes_value:
            own = Arguments(arguments.words, rule.takes_value | takes_value)
        if (skipped := rule.matches(own)) is not None:
            if rule.spec.wraps is not None:
                own = Arguments(arguments.words, rule.takes_value | takes_value, skipped + rule.spec.wraps)
            return rule, skipped, own
    return None


def _runs_own_script(call: Call, word: str) -> bool:
    """Follows a script that this very call wrote or downloaded."""
    path = call.ledger.local(word, call.scope)
    if path not in call.ledger.texts and path not in call.ledger.downloads:
        return False
    first_line = call.ledger.texts.get(path or "", "").partition("\n")[0]
    interpreter = first_line[2:].split() if first_line.startswith("#!") else []
    call.run([*(interpreter or ["sh"]), word, *call.arguments.words])
    return True


def _only_looks(call: Call, action: Action | None) -> bool:
    arguments = call.arguments
    options = arguments.options
    if not options:
        return call.name == "aws" and arguments.operands[-1:] == ["help"]
    if len(arguments.words) == 1 and arguments.has("--version", "--help"):
        return True
    if action and action.spec.analyzer in _OWN_OPTIONS:
        return False
    if "--help" in options or "-help" in options:
        return True
    works_on_files = action is not None and bool(action.paths or action.spec.analyzer) and call.name != "git"
    if arguments.words[-1] == "-h" and options.get("-h") == [] and not works_on_files:
        return True
    for name in action.dry_run if action else ("--dry-run", "--dryrun"):
        if name in options and not any(value.lower() in _NOT_DRY for value in options[name]):
            return "--no-dry-run" not in options
    return False


def _apply(call: Call, action: Action, skipped: int) -> str | None:
    spec, arguments = action.spec, call.arguments
    for folder in arguments.values(*action.chdir) if action.chdir else ():
        call.work_in(folder)
    if not call.shell.catalog.is_users(call.name, action):
        follow_runner(call)
    before = len(call.ledger.effects)
    for key, selectors in action.paths:
        for word in arguments.select(selectors, skipped):
            _touch(call, key, word)
    if spec.tier and (spec.tier != "read" or len(call.ledger.effects) == before):
        label = shown(" ".join([call.name, *arguments.operands[:skipped]]))[:80]
        is_scratch = spec.tier == "irreversible" and not action.sends and call.in_scratch_repository()
        call.does("reversible" if is_scratch else spec.tier, spec.summary or f"runs {label}", action.sends)
    if spec.analyzer:
        return _analyzer(spec.analyzer)(call)
    if spec.wraps is not None or action.script:
        return _unwrap(call, action, skipped)
    if not spec.tier and not action.paths and not spec.prints_setup:
        judge_by_verb(call, call.name, action.sends, is_known_program=True)
    return SETUP if spec.prints_setup else None


def _touch(call: Call, key: str, word: str) -> None:
    ledger, scope = call.ledger, call.scope
    if key == "reads":
        ledger.read(word, scope)
    elif key == "deletes":
        ledger.delete(word, scope)
    elif key == "creates" and call.name != "touch":
        ledger.make_folder(word, scope)
    else:
        ledger.write(word, scope, "replace" if key == "writes" else "edit" if key == "edits" else "create")


def _unwrap(call: Call, action: Action, skipped: int) -> str | None:
    spec = action.spec
    scope = _scope_within(call, spec.remote)
    scripts = call.arguments.select(action.script, skipped)
    for script in scripts:
        call.run_text(script, scope, call.stdin)
    words = call.operands[spec.wraps :] if spec.wraps is not None and not scripts else []
    if words[:1] == ["--"]:
        words = words[1:]
    while words and not spec.joins and words[0].partition("=")[0].isidentifier() and "=" in words[0]:
        name, _, value = words[0].partition("=")
        scope = scope.copy()
        scope.assign(name, value, exports=True, is_whole=True)
        words = words[1:]
    if not words:
        if spec.joins and call.stdin and not scripts:
            call.run_text(call.stdin, scope)
        return None
    if spec.joins:
        return call.run_text(" ".join(words), scope, call.stdin)
    output = call.run(words, scope)
    if not spec.tier and not spec.remote:
        call.end_as(scope)
    return output


def _scope_within(call: Call, is_remote: bool) -> Scope:
    if is_remote:
        return Scope.elsewhere()
    if call.name in _IN_THIS_SHELL:
        return call.scope
    scope, arguments = call.scope.copy(), call.arguments
    named = ",".join(arguments.values("--preserve-env"))
    keeps_all = arguments.has("-E") or (arguments.has("--preserve-env") and not named)
    logs_in = call.name in ("su", "runuser") and (arguments.has("-l", "--login") or "-" in arguments.operands)
    if logs_in or (call.name in _AS_ANOTHER_USER and not keeps_all):
        scope.clear_environment(keeps=["HOME", "USER", "PATH", *named.split(",")])
    return scope


@functools.cache
def _analyzer(name: str) -> Callable[[Call], str | None]:
    module = next(module for module, names in _MODULES.items() if name in names.split())
    analyzer: Callable[[Call], str | None] = getattr(
        importlib.import_module(f"goppi.shell.analyzers.{module}"), f"analyze_{name}"
    )
    return analyzer
