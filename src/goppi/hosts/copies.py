"""Takes goppi's hooks out of a copy of a project. They look for the workspace, and refuse every call without one."""

import contextlib
from pathlib import Path

from msgspec import structs

from goppi.core.errors import GoppiError
from goppi.core.policy import Policy
from goppi.hosts.changes import apply
from goppi.hosts.installing import plan_uninstall
from goppi.hosts.registry import HOSTS
from goppi.hosts.target import Target


def remove_installed_hooks(policy: Policy, copy: Path) -> None:
    there = structs.replace(policy, root=copy, folder=copy / policy.folder.name)
    for host in HOSTS.values():
        if any((copy / folder).exists() for folder in host.project_folders):
            target = Target(host=host, scope="project", policy=there, environ={"HOME": str(there.folder)})
            with contextlib.suppress(GoppiError):  # A host runs no hook from settings that it cannot read.
                changes = plan_uninstall(host.setup(target)).changes
                # Settings may be a link to the user's own.
                apply([each for each in changes if each.path.parent.resolve().is_relative_to(copy)], {copy})
