"""Claude Code."""

from goppi.hosts.host import Host

HOST = Host(
    name="claude-code",
    title="Claude Code",
    program="claude",
    package="@anthropic-ai/claude-code",
    folder=".claude",
    folder_variable="CLAUDE_CONFIG_DIR",
    hooks_file="settings.json",
    project_folders=(".claude",),
    skill_folders=(".claude/skills",),
    prefers_users_skills=True,
    instruction_files=("CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md"),
    guarded=r"\.claude(/settings[^/]*\.json|/\*[^/]*|/?\.json|/\.claude\.json)?|claude-code/managed-settings[^/]*",
    project_variable="CLAUDE_PROJECT_DIR",
    can_judge=True,
)
