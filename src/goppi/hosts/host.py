"""The description of a coding agent, and the way to the parts in its folder."""

import functools
import importlib
import os.path
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from goppi.hosts.protection import changes_settings

if TYPE_CHECKING:
    from goppi.core.messages import Model
    from goppi.core.settings import ModelSpec
    from goppi.hosts.auditor import Auditor
    from goppi.hosts.runtime import HostRuntime
    from goppi.hosts.session import Session
    from goppi.hosts.setup import Setup
    from goppi.hosts.transcripts import TranscriptReader


class Host(Struct, frozen=True, kw_only=True):
    """A part is imported when it is first needed. For `my-agent`, the session is `my_agent.session.MyAgentSession`."""

    name: str
    title: str
    program: str
    package: str
    """The npm package that installs the program."""
    folder: str
    """That of the user's settings, from the home folder."""
    folder_variable: str
    """The variable that names another such folder."""
    hooks_file: str
    """The file in that folder that holds the hooks."""
    project_folders: tuple[str, ...]
    skill_folders: tuple[str, ...]
    """Where in a project it finds skills. A trial's skill is installed in the first."""
    home_skill_folders: tuple[str, ...] = ()
    """Where it finds the user's, from the home folder, besides `skills` in its own folder."""
    prefers_users_skills: bool = False
    """Of two skills with one name it may take the user's, and not the project's."""
    instruction_files: tuple[str, ...] = ("AGENTS.md",)
    """Globs for the files of a project whose text it gives the agent in every session."""
    guarded: str
    """A pattern for the end of each path at which a change could switch the hooks off, under the usual folder names."""
    guarded_arguments: str | None = None
    """A pattern for the arguments with which its own program changes those settings."""
    project_variable: str | None = None
    """The variable in which it tells a hook where its session started."""
    can_judge: bool = False
    """It has a `model` part, so it can stand in for a plain model."""
    borrows_hooks: Mapping[str, Callable[[bytes], bool]] = {}
    """The other hosts whose hooks it runs too, each with a test that knows its own input from that host's."""

    @property
    def session(self) -> "type[Session[Any]]":
        return cast("type[Session[Any]]", _part(self.name, "session", "Session"))

    @property
    def setup(self) -> "type[Setup]":
        return cast("type[Setup]", _part(self.name, "setup", "Setup"))

    @property
    def runtime(self) -> "type[HostRuntime]":
        return cast("type[HostRuntime]", _part(self.name, "runtime", "Runtime"))

    @property
    def transcript_reader(self) -> "type[TranscriptReader]":
        return cast("type[TranscriptReader]", _part(self.name, "importing", "Reader"))

    @property
    def auditor(self) -> "type[Auditor]":
        return cast("type[Auditor]", _part(self.name, "audit", "Auditor"))

    def model(self, spec: "ModelSpec", environ: Mapping[str, str]) -> "Model":
        return cast("Model", _part(self.name, "model", "Model")(self, spec, environ))

    def user_folder(self, environ: Mapping[str, str]) -> Path:
        home = environ.get("HOME") or os.path.expanduser("~")
        return Path(environ.get(self.folder_variable) or os.path.join(home, self.folder))

    def user_skill_folders(self, environ: Mapping[str, str]) -> list[Path]:
        home = environ.get("HOME") or os.path.expanduser("~")
        return [self.user_folder(environ) / "skills", *(Path(home, name) for name in self.home_skill_folders)]

    def is_present(self, environ: Mapping[str, str]) -> bool:
        """An editor's extension keeps its settings in the same folder, and puts no program on PATH."""
        from shutil import which

        return bool(which(self.program, path=environ.get("PATH"))) or self.user_folder(environ).is_dir()

    def guards(self, path: str) -> bool:
        return re.search(f"/(?:{self.guarded})$", path, re.IGNORECASE) is not None

    def is_switched_off_by(self, words: Sequence[str]) -> bool:
        pattern = self.guarded_arguments if self.program in words[:1] else None
        return bool(pattern and re.search(pattern, " ".join(words[1:])))

    def changes_settings(self, path: str, removes: bool, environ: Mapping[str, str], root: str) -> bool:
        return changes_settings(self, path, removes, environ, root)


@functools.cache
def _part(host: str, module: str, kind: str) -> Any:
    found = importlib.import_module(f"goppi.hosts.{host.replace('-', '_')}.{module}")
    return getattr(found, host.title().replace("-", "") + kind)
