"""Reads git's settings as the agent's own git would see them."""

from collections.abc import Iterator, Mapping

from goppi.files.listing import GitError, git, split_names
from goppi.shell.arguments import Arguments
from goppi.shell.steps import ShellStep

Settings = dict[str, list[str]]

_CHOOSE_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG")


def stored_settings(folder: str, environ: Mapping[str, str]) -> Settings:
    env = {name: value for name, value in environ.items() if name.startswith(_CHOOSE_SETTINGS)}
    settings: Settings = {}
    try:
        for entry in split_names(git(folder, "config", "--list", "-z", env=env)):
            key, has_value, value = entry.partition("\n")
            settings.setdefault(key, []).append(value if has_value else "true")
    except GitError:
        return {}
    return settings


def settings_given(step: ShellStep) -> Iterator[tuple[str, str]]:
    """Those that hold for this one command: by `-c`, or by variables."""
    variables = step.git_variables
    for name, key in variables.items():
        if name.startswith("GIT_CONFIG_KEY_"):
            yield _spelt(key), variables.get(name.replace("KEY", "VALUE"), "")
    for setting in Arguments(step.words[: step.start], ("-c", "-C")).values("-c"):
        key, has_value, value = setting.partition("=")
        yield _spelt(key), value if has_value else "true"


def setting_made(step: ShellStep) -> tuple[str, list[str]] | None:
    """The key that a `git config` changes, and its new values."""
    if not step.is_git("config"):
        return None
    arguments = step.arguments("-f --file --type")
    words = arguments.operands
    if words and (arguments.has("--unset", "--unset-all") or words[0] == "unset"):
        return _spelt(words[words[0] == "unset" and len(words) > 1]), []
    words = words[words[:1] == ["set"] :]
    return (_spelt(words[0]), words[1:2]) if len(words) > 1 and "." in words[0] else None


def _spelt(key: str) -> str:
    """Only the middle of a key, such as a branch's name, keeps its case."""
    parts = key.split(".")
    return ".".join([parts[0].lower(), *parts[1:-1], parts[-1].lower()])
