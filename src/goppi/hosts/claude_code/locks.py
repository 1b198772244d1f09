"""Protected files in Claude Code's own settings."""

from goppi.core.policy import Policy
from goppi.hosts.locks import SettingEntry, locked_globs, locked_paths


def lock_entries(policy: Policy) -> list[SettingEntry]:
    return [
        *(SettingEntry(("permissions", "deny"), f"Edit({glob})", True) for glob in locked_globs(policy)),
        *(SettingEntry(("sandbox", "filesystem", "denyWrite"), f"./{path}", True) for path in locked_paths(policy)),
        SettingEntry(("sandbox", "enabled"), True),
        # By default a sandboxed command skips the host's prompt, and goppi only tightens.
        SettingEntry(("sandbox", "autoAllowBashIfSandboxed"), False),
    ]
