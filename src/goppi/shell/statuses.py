"""Which commands are sure to succeed. Any other may fail, and then prints nothing and makes no folder."""

import glob
import os.path
import sys
from itertools import pairwise

from goppi.core.patterns import is_glob, is_within
from goppi.shell.call import Call
from goppi.shell.conditions import FILE_TEST
from goppi.shell.ledger import MAX_LOOK_BACK, Ledger
from goppi.shell.places import lineage
from goppi.shell.scope import Scope
from goppi.shell.values import SOME_TEXT, Listing, is_known, word_set

_NEVER_FAIL = word_set("true : echo printf sleep trap umask shopt")
_FAIL_ONLY_IF_UNKNOWN = word_set("cat git pwd dirname basename realpath readlink")
"""Their output is known only where it is sure to come."""
_ALWAYS_PRINT = word_set("date whoami id hostname uname nproc uuidgen")
_EVERYWHERE = ("/", "/tmp", "/var/tmp")


def foresee(call: Call, output: str | None) -> str | None:
    """Notes the command's status in its scope, where that is known, and returns its output."""
    scope, name = call.scope, call.name
    if name in _NEVER_FAIL or (name in _FAIL_ONLY_IF_UNKNOWN and output and not isinstance(output, Listing)):
        scope.succeeds = True
    elif name == "rm" and call.arguments.has("-f", "--force") and call.arguments.has("-r", "-R", "--recursive"):
        scope.succeeds = all(call.ledger.why_disposable(word, scope) for word in call.operands) or None
    elif name == "false":
        scope.succeeds = False
    elif name in _ALWAYS_PRINT and output is None:
        scope.succeeds = True
        return SOME_TEXT
    elif name == "mkdir":
        made = [_makes(call, word, call.arguments.has("-p", "--parents")) for word in call.operands]
        scope.succeeds = (bool(made) and all(made)) or None
    elif name == "git" and call.arguments.operands[:1] == ["init"] and len(call.operands) == 1:
        scope.succeeds = _makes(call, call.operands[0], with_parents=True) or None
    elif name == "mktemp" and output:
        has_template = "XXX" in os.path.basename(output) or sys.platform == "darwin"
        is_folder = call.arguments.has("-d", "--directory") and not call.arguments.has("-u", "--dry-run")
        can_make = has_template and is_sure_folder(call, os.path.dirname(output) or ".")
        scope.succeeds = (can_make and (not is_folder or _makes(call, output, with_parents=False))) or None
    return output


def is_sure_folder(call: Call, word: str) -> bool:
    scope = call.scope
    path = call.ledger.locate(word, scope)
    if word.rstrip("/") in (".", "..") or path in _EVERYWHERE or path in call.shell.temp_folders:
        return True
    if path is None or scope.remote:
        return (path or word) in scope.sure_folders
    if _is_deleted(call.ledger, path):
        return False
    if path in scope.sure_folders or os.path.isdir(path):
        return True
    return is_known(word) and is_glob(path) and path.count("*") == 1 and any(glob.iglob(f"{path}/"))


def _is_deleted(ledger: Ledger, path: str) -> bool:
    for effect in reversed(ledger.effects[-MAX_LOOK_BACK:]):
        if effect.path and effect.kind == "write" and is_within(effect.path, path):
            return False
        if effect.path and effect.kind == "delete" and is_within(path, effect.path):
            return True
    return False


def note_test(ledger: Ledger, words: list[str], scope: Scope) -> None:
    """`scope` is the state after the test has succeeded."""
    for operator, word in pairwise(words):
        if FILE_TEST.fullmatch(operator):
            ledger.note_test(word, scope)
        if operator == "-d" and {"!", "-o", "||"}.isdisjoint(words):
            scope.sure_folders |= {ledger.locate(word, scope) or word}


def _makes(call: Call, word: str, with_parents: bool) -> bool:
    """Whether making the folder is sure to succeed. One that will be there afterwards is noted."""
    path, is_remote = call.ledger.locate(word, call.scope), call.scope.remote
    if path is None:
        return False
    folders = lineage(path)
    base = next((at for at, folder in enumerate(folders) if is_sure_folder(call, folder)), None)
    if base is None or (base > 1 and not with_parents):
        return False
    if base and not is_remote:
        is_blocked = os.path.isfile(folders[base - 1])
        if is_blocked or (os.path.isdir(folders[base]) and not os.access(folders[base], os.W_OK)):
            return False
    if call.name == "mktemp":
        call.shell.temp_folders.add(path)
    call.scope.sure_folders |= {*folders[:base]}
    return with_parents or base > 0 or call.name == "mktemp"
