"""Signs in a project that its tests or linters write files, although their commands only seem to check."""

import os.path
import re
from collections.abc import Collection

from goppi.core.patterns import relative_to
from goppi.files.kinds import is_lock_file
from goppi.files.repository import Repository
from goppi.files.secret_files import is_for_tests, text_of
from goppi.shell.steps import ShellStep
from goppi.shell.values import word_set

LINTERS = word_set(
    """mypy pyright basedpyright ty pyrefly flake8 pylint pyflakes pycodestyle bandit lint-imports py_compile compileall
    tsc vue-tsc eslint oxlint stylelint golangci-lint staticcheck rubocop phpstan shellcheck yamllint markdownlint
    actionlint hadolint codespell"""
)
"""They run none of the project's code."""

_CODE = [f"*.{ending}" for ending in "py js jsx mjs cjs ts tsx go rs rb php java kt cs".split()]
_KEPT_BY_TESTS = re.compile(r"(?:^|/)(?:_*snapshots_*|cassettes|golden)/|\.(?:snap|ambr|golden)$").search
_SET_TO_FIX = r"""^[[:space:]]*"?(fix|fix-only|write-changes)"?[[:space:]]*[=:][[:space:]]*true"""
_SETTINGS = ("*pyproject.toml", "*ruff.toml", "*.golangci.*", "*.stylelintrc*", "*.markdownlint*")
_WRITES = (
    r"""open\(.*["'][wa][b+]*["']|write_(text|bytes)\(|[wW]riteFile|appendFile|(fs::|File\.)write|File::create"""
    r"""|os\.Create\(|shutil\.(copy|move)|makemigrations"""
)
# A test that writes to a temporary folder does not spell out the path.
_WRITES_BY_NAME = (
    r"""open\(["'][^/"'][^"']*["'], *(mode=)?["'][wa]|Path\(["'][^/"'][^"']*["']\)\.write_"""
    r"""|([wW]riteFile(Sync)?|fs::write|File\.write)\(["'][^/]"""
)
_RECORDS = r"import vcr|mark\.vcr|use_cassette|VCR\.configure|nock\.back|@pollyjs|go-vcr"


def may_rewrite(check: ShellStep, repository: Repository, files: Collection[str]) -> bool:
    """Whether this test or linter may change one of the files."""
    names = [relative_to(path, repository.top) for path in files]
    if check.program == "cargo" and locks_anew(repository, files):
        return True
    if not runs_tests(check):
        return "--no-fix" not in check.words and bool(_holding(repository, _SETTINGS, _SET_TO_FIX))
    if any(map(_KEPT_BY_TESTS, names)):
        return True
    parts = {part for name in names for part in name.split("/")[-2:] if not part.startswith("__")}
    writers = set(_holding(repository, _CODE, _WRITES)).difference(names)
    words = (re.findall(r"[\w.-]+", text_of(f"{repository.top}/{name}")) for name in writers)
    return not all(map(parts.isdisjoint, words))


def locks_anew(repository: Repository, files: Collection[str]) -> bool:
    """`uv run` and `cargo test` bring a lock file up to date with an edited manifest."""
    folders = {os.path.dirname(path) for path in files if is_lock_file(path)}
    manifests = [f"{folder}/{name}" for folder in folders for name in ("pyproject.toml", "Cargo.toml")]
    if manifests:
        repository.refresh()
    return not repository.edited.isdisjoint(manifests)


def leaves_files(check: ShellStep, repository: Repository) -> bool:
    """Whether the tests that it runs record requests, or write files into the project."""
    return runs_tests(check) and any(map(is_for_tests, _holding(repository, _CODE, f"{_WRITES_BY_NAME}|{_RECORDS}")))


def runs_tests(check: ShellStep) -> bool:
    is_linting = any(re.match(r"lint|type-?check|vet$|clippy$|--check$", word) for word in check.words[:2])
    return check.program not in (*LINTERS, "ruff", "black", "isort", "prettier") and not is_linting


def _holding(repository: Repository, pathspecs: Collection[str], pattern: str) -> list[str]:
    return repository.ask("grep", "-lzIE", "--untracked", "-e", pattern, "--", *pathspecs).split("\0")[:-1]
