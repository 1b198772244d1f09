"""The `sandbox` key, and what it comes to for one run."""

import os.path
from typing import ClassVar

from msgspec import Struct

from goppi.core.spec import Spec


def absolute(path: str, root: str, home: str) -> str:
    """A path as it is written under `sandbox`."""
    return os.path.normpath(os.path.join(root, home + path[1:] if path.partition("/")[0] == "~" else path))


class SandboxSpec(Spec, kw_only=True):
    network: bool | None = None
    """On by default."""
    read: list[str] = []
    """Files and folders. A relative path starts at the project root."""
    write: list[str] = []
    env: list[str] = []
    """The names of variables to pass in."""


class SandboxSettings(SandboxSpec, kw_only=True):
    shorthand: ClassVar[str] = "enabled"

    enabled: bool = True


class SandboxTerms(Struct, kw_only=True, omit_defaults=True):
    enabled: bool = True
    network: bool = True
    read: list[str] = []
    write: list[str] = []
    env: list[str] = []
    hidden: list[str] = []
    """What may not be read, beyond what never may."""
    read_only: list[str] = []
    """What a host keeps from being changed inside a writable folder, such as git's hooks."""
    sockets: list[str] = []
    """Folders whose Unix sockets may be used, beyond those under `write`."""

    def widened(self, *specs: SandboxSpec | None) -> "SandboxTerms":
        """The lists add up, and the last to speak of the network decides."""
        given = [spec for spec in specs if spec]
        return SandboxTerms(
            enabled=self.enabled and all(spec.enabled for spec in given if isinstance(spec, SandboxSettings)),
            network=next((spec.network for spec in reversed(given) if spec.network is not None), self.network),
            read=[*self.read, *(path for spec in given for path in spec.read)],
            write=[*self.write, *(path for spec in given for path in spec.write)],
            env=[*self.env, *(name for spec in given for name in spec.env)],
            hidden=self.hidden,
            read_only=self.read_only,
            sockets=self.sockets,
        )
