"""Confines goppi's own git in a trial's folder. There the agent chooses git's filters, drivers and work tree."""

import functools
import os
import shutil
from collections.abc import Callable, Mapping

from goppi.core.names import TRIAL_HOME_SUFFIX
from goppi.system import toolchains, unix_sockets
from goppi.system.sandbox import Sandbox

_MAY_HOLD_A_PROJECT = ("/usr", "/opt")


def confined_git(workdir: str, given: Mapping[str, str]) -> tuple[Callable[[], None] | None, dict[str, str]]:
    """What confines the process before it becomes git, and its variables. `given` are the caller's own.

    None where there is no sandbox, so that only a suite which confines nothing has started.
    """
    home, index = workdir + TRIAL_HOME_SUFFIX, given.get("GIT_INDEX_FILE")
    environ = {name: value for name, value in given.items() if name not in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")}
    environ = toolchains.variables(os.environ) | environ | {"HOME": home}
    write = (workdir, home, os.devnull, *([os.path.dirname(index)] if index else []))
    sandbox = Sandbox(
        read=_needed(environ["PATH"]),
        write=write,
        network=False,
        environ=environ,
        temporary=home,
        sockets=unix_sockets.for_name_lookup(network=False),
        changeable=(os.path.dirname(workdir), *write[2:]),
    )
    try:
        return sandbox.entrance(), environ
    except OSError:
        return None, environ


@functools.lru_cache(4)
def _needed(search_path: str) -> tuple[str, ...]:
    home = toolchains.home_of(os.environ)
    programs = ["/usr/bin/git", *filter(None, (shutil.which("git", path=each) for each in search_path.split(":")))]
    paths = [path for path in toolchains.SYSTEM if path not in _MAY_HOLD_A_PROJECT]
    paths += ["/opt/homebrew", *(path for program in programs for path in toolchains.of_program(program, home))]
    return tuple({os.path.realpath(path): None for path in paths})
