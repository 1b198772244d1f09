"""Which files and commands have to do with tests, by their names alone."""

import re

_TESTS = {
    "python": r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests?|conftest)\.py$|(?:^|/)(?:tests?|testing)/.*\.py$",
    "javascript": r"(?:[./-](?:test|spec)|^(?:test|spec)|(?:^|/)(?:__tests__|tests?)/.*)\.[cm]?[jt]sx?$",
    "go": r"_test\.go$",
    "rust": r"\.rs$",
}
_LANGUAGES = {language: re.compile(pattern) for language, pattern in _TESTS.items()}
_SOURCES = {"python": r"\.py$", "javascript": r"\.[cm]?[jt]sx?$", "go": r"\.go$", "rust": r"^(?!(?:.*/)?tests/).*\.rs$"}
_SETTINGS = (
    r"(?:^|/)(?:\.?pytest\.(?:ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini|package\.json|Cargo\.toml"
    r"|pnpm-workspace\.yaml"
    r"|(?:jest|vitest|vite)\.(?:\w+\.)?(?:config|workspace)\.\w+|(?:GNUm|M|m)akefile|\.?[jJ]ustfile)$|\.(?:sh|bash|mk)$"
)
RUNNERS = {
    "python": r"pytest|py\.test|unittest|(?:manage\.py|django(?:-admin)?) test",
    "javascript": r"jest|vitest|mocha|react-scripts test|node --test|bun test",
    "go": r"go test|gotestsum",
    "rust": r"cargo (?:\+\S+ )?(?:test|nextest run)",
}

bears_on_tests = re.compile("|".join([*_TESTS.values(), _SETTINGS])).search
may_run_tests = re.compile(
    r"(?<!^)test|^test\S|jest|mocha|\{report\}|\b(?:make|just|tox|nox|npm|pnpm|yarn|bun)\b|\.(?:ba)?sh\b"
).search
asks_for_tests = re.compile(
    r"(?:^|[\s/])(?:make|just|npm|pnpm|yarn|bun|turbo|lerna|nx|deno|task|mise)\s(?:[^;&|]*[\s=])?tests?(?![\w/.])"
    r"|(?:^|[\s/_-])tests?\.(?:ba)?sh\b"
).search
"""A task that is named for tests counts as running them, also where goppi knows neither its runner nor its output."""


def language_of(name: str) -> str | None:
    """None for a file that holds no tests."""
    return next((language for language, pattern in _LANGUAGES.items() if pattern.search(name)), None)


def source_language_of(name: str) -> str | None:
    """None for a file that holds only tests, or no code. Rust keeps tests beside their code."""
    language = next((language for language, pattern in _SOURCES.items() if re.search(pattern, name)), None)
    return language if language == "rust" or not language_of(name) else None


def is_only_for_tests(name: str) -> bool:
    """In Rust, any file may be."""
    return bool(language_of(name) or not source_language_of(name))
