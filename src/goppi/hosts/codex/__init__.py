"""Codex."""

from goppi.hosts.host import Host

HOST = Host(
    name="codex",
    title="Codex",
    program="codex",
    package="@openai/codex",
    folder=".codex",
    folder_variable="CODEX_HOME",
    hooks_file="hooks.json",
    project_folders=(".codex",),
    skill_folders=(".agents/skills", ".codex/skills"),
    home_skill_folders=(".agents/skills",),
    guarded=r"\.codex(/config\.toml|/hooks\.json|/\*[^/]*)?|etc/codex/[^/]+",
    can_judge=True,
)
