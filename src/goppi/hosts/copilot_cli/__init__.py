"""GitHub Copilot CLI."""

from goppi.hosts.copilot_cli.borrowed import is_borrowed_input
from goppi.hosts.host import Host

_SWITCH = r"(?:disableAllHooks|disabledHooks|hooks|trustedFolders)\b\S*"

HOST = Host(
    name="copilot-cli",
    title="Copilot CLI",
    program="copilot",
    package="@github/copilot",
    folder=".copilot",
    folder_variable="COPILOT_HOME",
    hooks_file="hooks/goppi.json",
    project_folders=(".github/hooks", ".github/copilot", ".github/skills"),
    skill_folders=(".github/skills", ".agents/skills", ".claude/skills"),
    home_skill_folders=(".agents/skills",),
    instruction_files=("AGENTS.md", ".github/copilot-instructions.md"),
    guarded=(
        r"\.github(/\*|/hooks(/[^/]+\.json|/\*[^/]*)?|/copilot(/settings[^/]*\.json|/\*[^/]*)?)?"
        r"|\.copilot(/config\.json|/settings\.json|/\*[^/]*|/hooks(/[^/]+\.json|/\*[^/]*)?)?"
        r"|hooks/goppi\.json|github-copilot/managed-settings[^/]*"
    ),
    guarded_arguments=rf"\bconfig (?=.*--rm).*\b{_SWITCH}|\bconfig (?:\S+ )*{_SWITCH} (?:--\w* )*[^-]",
    project_variable="COPILOT_PROJECT_DIR",
    borrows_hooks={"claude-code": is_borrowed_input},
)
