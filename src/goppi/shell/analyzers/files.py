"""Programs that copy, move, empty and delete files."""

import glob
import os.path
import re

from goppi.core.patterns import is_glob, is_within
from goppi.core.tiers import Tier
from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.ledger import MAX_LOOK_BACK, NO_CONTENT
from goppi.shell.steps import WriteMode
from goppi.shell.values import basename, is_known, shown

_REMOTE = re.compile(r"[^/:]+:")
_KEEPS_BACKUP = re.compile(r"-[a-z\d]{0,4}i(\.\w+)").fullmatch
_LOCKS_OUT = re.compile(r"0*[0-7]?(?:000|777|666)|0|(?:a|ugo)?[-+=]rwx|a?=")


def analyze_remove(call: Call) -> None:
    is_windows = call.name == "rmdir" and any(word.lower() == "/s" for word in call.operands)
    for word in call.operands:
        if is_windows and len(word) == 2 and word[0] == "/":
            continue
        if call.name == "rmdir" and not is_windows:
            call.ledger.change("delete", "reversible", "removes the empty folder", word, call.scope)
        elif call.name.startswith("trash"):
            call.ledger.change("delete", "reversible", "moves to the trash", word, call.scope)
        elif _is_by_product(call, word):
            call.ledger.change("delete", "reversible", "deletes what this command has made:", word, call.scope)
        elif word:
            for each in call.ledger.own_matches(word, call.scope) or [word]:
                call.ledger.delete(each, call.scope, required=not call.arguments.has("-f", "--force"))
    if call.arguments.has("--no-preserve-root") or (not call.operands and call.arguments.has("-r", "-R")):
        call.does("irreversible", "deletes folders with everything in them")


def _is_by_product(call: Call, word: str) -> bool:
    """A file that is not there yet, and whose name a program was just given, as in `go build ./cmd/app; rm app`."""
    ledger = call.ledger
    path = ledger.local(word, call.scope) if len(ledger.commands) > 1 and is_known(word) else None
    if not path or call.arguments.has("-r", "-R", "--recursive") or not is_within(path, ledger.places.root):
        return False
    folder, name = os.path.split(path)
    earlier = ledger.effects[-MAX_LOOK_BACK:]
    ran = {effect.command for effect in earlier if effect.kind == "run"}
    edited = {effect.command for effect in earlier if effect.kind == "write"}
    is_named = any(
        (index in ran and basename(given.rstrip("/")) == name and not is_glob(name))
        or ((backup := _KEEPS_BACKUP(given)) and name.endswith(backup[1]))
        for index in ran | edited
        if index is not None and index < len(ledger.commands)
        for given in ledger.commands[index][1:20]
    )
    if not is_named or ledger.has_moved_data or is_glob(folder):
        return False
    return not os.path.lexists(path) and not glob.glob(name, root_dir=folder)


def _transfers(call: Call) -> list[tuple[str, str]]:
    """Each source with the path that it ends up at."""
    folder = call.arguments.value("-t", "--target-directory")
    sources, target = (call.operands, folder) if folder else (call.operands[:-1], "".join(call.operands[-1:]))
    into = folder or len(sources) > 1 or call.ledger.is_folder(target, call.scope)
    if not into or call.arguments.has("-T", "--no-target-directory"):
        return [(source, target) for source in sources]
    return [(source, os.path.join(target, basename(source.rstrip("/")))) for source in sources]


def analyze_copy(call: Call) -> None:
    if call.name == "install" and call.arguments.has("-d", "--directory"):
        for word in call.operands:
            call.ledger.make_folder(word, call.scope)
        return
    keeps = call.arguments.has("-n", "--no-clobber", "-b", "--backup")
    for source, target in _transfers(call):
        text = call.ledger.read(source, call.scope)
        call.ledger.write(target, call.scope, "create" if keeps else "replace", None if keeps else text)


def analyze_move(call: Call) -> None:
    for source, target in _transfers(call):
        call.ledger.move(source, target, call.scope)


def analyze_link(call: Call) -> None:
    if len(call.operands) == 1:
        call.operands = [*call.operands, "./"]
    if call.arguments.has("-n"):
        call.arguments.options["-T"] = []
    for source, target in _transfers(call):
        # What is later written to the link is written to its source, so the source counts as touched.
        is_relative = call.arguments.has("-s", "--symbolic") and not call.arguments.has("-r")
        reached = os.path.join(os.path.dirname(target), source) if is_relative else source
        call.ledger.read(reached, call.scope, "links to", required=False)
        call.ledger.link(reached, target, call.scope, replaces=call.arguments.has("-f", "--force"))


def analyze_tee(call: Call) -> str | None:
    appends = call.arguments.has("-a", "--append")
    for word in call.operands:
        call.ledger.write(word, call.scope, "append" if appends else "replace", call.stdin)
    return call.stdin


def analyze_truncate(call: Call) -> None:
    size = call.arguments.value("-s", "--size") or ""
    for word in call.operands:
        path = call.ledger.local(word, call.scope)
        makes_file = size.strip("0")[:1].isdigit() and path is not None and not os.path.lexists(path)
        if size.startswith(("+", ">")) or makes_file:
            call.ledger.write(word, call.scope, "create")
        else:
            _overwrite(call, word, "cuts off the content of")


def _overwrite(call: Call, word: str, verb: str) -> None:
    tier: Tier = "reversible" if call.ledger.why_disposable(word, call.scope) else "irreversible"
    call.ledger.change("write", tier, verb, word, call.scope, harm="empties")


def analyze_dd(call: Call) -> None:
    settings = {name: value for name, _, value in (word.partition("=") for word in call.operands)}
    source, target = settings.get("if", "-"), settings.get("of", "-")
    if target.startswith("~/"):
        target = call.ledger.places.home + target[1:]
    call.ledger.read(source, call.scope)
    path = call.ledger.local(target, call.scope)
    is_filler = source in NO_CONTENT
    # With a count and a path that is free, this is the usual way to make a test file.
    makes_file = "count" in settings and path is not None and not os.path.lexists(path)
    if is_filler and not makes_file and target not in ("-", "/dev/null", "/dev/stdout"):
        _overwrite(call, target, "wipes")
    else:
        call.ledger.write(target, call.scope)


def analyze_permissions(call: Call) -> None:
    by_reference = call.arguments.has("--reference") or (call.name == "chmod" and call.arguments.has("-x", "-w", "-r"))
    setting, words = ("", call.operands) if by_reference else ("".join(call.operands[:1]), call.operands[1:])
    throughout = call.arguments.has("-R", "--recursive")
    for word in words:
        path = call.ledger.locate(word, call.scope)
        is_vital = path is not None and call.ledger.places.is_vital(path)
        is_drastic = bool(_LOCKS_OUT.fullmatch(setting))
        loses = (is_vital and (throughout or is_drastic)) or (throughout and is_drastic)
        tier: Tier = "irreversible" if loses and not call.ledger.why_disposable(word, call.scope) else "reversible"
        text = call.ledger.texts.get(path or "")
        call.ledger.change("write", tier, "changes the permissions of", word, call.scope, required=True)
        if path and text is not None:
            call.ledger.texts[path] = text


def analyze_mktemp(call: Call) -> str:
    arguments = call.arguments
    template = call.operands[0] if call.operands else "tmp.XXXXXXXXXX"
    folder = arguments.value("-p", "--tmpdir")
    if not folder and (not call.operands or arguments.has("-t", "--tmpdir")):
        folder = call.scope.variables.get("TMPDIR", [call.ledger.places.variable("TMPDIR")])[0]
    word = os.path.join(folder or "", template)
    if arguments.has("-d", "--directory"):
        call.ledger.make_folder(word, call.scope)
    else:
        call.ledger.write(word, call.scope, "create")
    return word


def analyze_rsync(call: Call) -> None:
    """Also scp."""
    ledger, scope, arguments = call.ledger, call.scope, call.arguments
    if len(call.operands) < 2:
        call.does("read", "lists files")
        return
    *sources, target = call.operands
    mirrors = any(name.startswith("--del") and name != "--delay-updates" for name in arguments.options)
    for source in sources:
        if not _REMOTE.match(source):
            ledger.read(source, scope)
            if arguments.has("--remove-source-files"):
                ledger.delete(source, scope)
        elif arguments.has("--remove-source-files"):
            call.does("irreversible", f"deletes {shown(source)}", sends=True)
    if _REMOTE.match(target):
        call.does("irreversible", f"{'mirrors' if mirrors else 'copies'} files to {shown(target)}", sends=True)
    elif mirrors:
        ledger.delete(target, scope, "deletes whatever the source lacks from")
    else:
        for source, path in _transfers(call):
            ledger.write(target if source.endswith("/") else path, scope, _merging(call))


def _merging(call: Call) -> WriteMode:
    """Files are put among others. On another machine, no repository is known to hold those that they replace."""
    return "replace" if call.scope.remote and call.ledger.elsewhere == "machine" else "create"


def analyze_tar(call: Call) -> None:
    words = list(call.arguments.words)
    if words and not words[0].startswith("-"):  # The old style, in which values follow all the letters.
        letters = words.pop(0)
        words = [word for c in letters for word in (f"-{c}", *([words.pop(0)] if c in "fC" and words else []))] + words
    arguments = Arguments(words, ("-f", "--file", "-C", "--directory", "--exclude", "-T", "-X", "-I", "--transform"))
    archive, folder = arguments.value("-f", "--file") or "-", arguments.value("-C", "--directory") or "."
    ledger, scope = call.ledger, call.scope
    for command in arguments.values("--to-command"):
        call.run_text(command)
    if arguments.has("-c", "--create", "-r", "--append", "-u", "--update"):
        ledger.write(archive, scope)
        for word in arguments.operands:
            ledger.read(os.path.join(folder, word), scope)
            if arguments.has("--remove-files"):
                ledger.delete(os.path.join(folder, word), scope)
    elif arguments.has("--delete"):
        _overwrite(call, archive, "deletes members of")
    else:
        ledger.read(archive, scope)
        if arguments.has("-x", "--extract", "--get") and not arguments.has("-O", "--to-stdout"):
            for word in arguments.operands or ["."]:
                ledger.write(os.path.join(folder, word), scope, _merging(call))


def analyze_format(call: Call) -> None:
    if call.operands and call.ledger.why_disposable(call.operands[-1], call.scope):
        call.ledger.write(call.operands[-1], call.scope)
    else:
        call.does("irreversible", f"formats {shown(' '.join(call.operands[-1:])) or 'a disk'}")
