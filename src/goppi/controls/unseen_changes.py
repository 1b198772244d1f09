"""Finds a step that changes files unseen ahead of a commit and a push in the same call.

A push that is a call of its own is judged by the commits themselves, so the agent only has to split the call.
"""

import fnmatch
import os.path
import re
from collections.abc import Iterator, Sequence

from goppi.controls.secret_commits import COMMIT_OPTIONS, covers, recorded_texts, repository_of, taken_pathspecs
from goppi.controls.writing_checks import LINTERS, leaves_files, locks_anew, may_rewrite
from goppi.core.decisions import Vote
from goppi.core.patterns import is_glob, is_within
from goppi.core.records import Facts
from goppi.evaluators.git_commands import ask_for_it_alone
from goppi.files.commits import LastCommit
from goppi.files.kinds import is_lock_file
from goppi.files.repository import Repository
from goppi.files.secret_files import may_hold_secrets
from goppi.shell.file_texts import FOLLOWS
from goppi.shell.steps import Push, ShellStep
from goppi.shell.values import is_known, shown, word_set

_CHECKERS = LINTERS | word_set(
    "pytest py.test unittest coverage jest vitest mocha ava gotestsum rspec phpunit ctest bats tox nox"
)
_CHECKS = re.compile(r"(?:tests?|nextest|check|lint|type-?check|vet|clippy|verify|validate)(?:[:_-][\w:-]+)?").fullmatch
_CHECK_SCRIPT = re.compile(r"(?:.*/)?(?:run[_-]?)?(?:tests?|check|lint)(?:\.\w+)?").fullmatch
_ONLY_REPORTS = re.compile(r"--(?:check(?:-only)?|diff|dry-run|list-different)").fullmatch
_MENDS = re.compile(
    r"(?<!no-)\bfix|--(?:write|apply|auto-?correct|update|snapshot-update)|\b(?:fmt|format)\b(?!=)"
).search
_MENDING_LETTERS = {"jest": "-u", "vitest": "-u", "rubocop": "-a -A", "codespell": "-w"}
_LEAVE_FILES = word_set("git hub gh glab source . goppi kill pkill")
_PACKAGE_MANAGERS = word_set("uv pip pip3 poetry pdm pipenv npm pnpm yarn bun cargo go bundle composer")
_ON_PACKAGES = word_set(
    "add remove install i ci uninstall sync lock update upgrade get mod pip build freeze export list"
)
_MANIFESTS = word_set("pyproject.toml Pipfile package.json Cargo.toml go.mod go.sum Gemfile composer.json")
_FORMATTED = {"ruff": "*.py*", "black": "*.py*", "isort": "*.py*", "gofmt": "*.go", "go": "*.go", "cargo": "*.rs"}
_TIDIERS = LINTERS | word_set(
    "ruff black isort gofmt goimports rustfmt prettier biome clang-format shfmt pre-commit bumpversion bump2version"
)
_TIDIES = re.compile(r"(?:fmt|format|lint|fix|clippy|version)(?:[:_-][\w:-]+)?").fullmatch
_MAKE_NO_SECRETS = word_set(
    """cd pushd popd set test [ [[ true : sleep mkdir touch chmod rm ls find tree pwd date seq echo printf cat tee cp mv
    sed awk jq yq sort uniq head tail tr cut paste grep rg wc diff sha256sum shasum git source .
    pip-compile git-cliff"""
)
_NAMES_A_SECRET = re.compile(r"\$\{?\w*(?:KEY|TOKEN|SECRET|PASS|CREDENTIAL)", re.IGNORECASE).search
_INTERPRETER = re.compile(r"python[\d.]*|node|.*\.(?:py|[cm]?[jt]s)").fullmatch

_Staging = tuple[list[str], list[str]]
"""Where git takes files from, and what it leaves out there."""


def unseen_secret(steps: Sequence[ShellStep], pushes: Sequence[Push], facts: Facts) -> Vote | None:
    """Refuses to push a file that the call itself fills with something unknown."""
    for index in _pushed_commits(steps, pushes):
        repository, earlier = repository_of(steps[index].folder), steps[: index + 1]
        if repository and (outputs := _unknown_outputs(earlier, facts, repository.top)):
            for name in recorded_texts(repository, earlier, facts, lambda path: None):
                if f"{repository.top}/{name}" in outputs:
                    return _push_alone(f"writes {name}")
        if repository and (step := _unread_writer(earlier, facts, repository)):
            return _push_alone(f"may write files with `{_named(step)}`")
    return None


def unseen_change(steps: Sequence[ShellStep], pushes: Sequence[Push], protected: Sequence[str]) -> Vote | None:
    """Refuses to push what a program of the same call may have done to one of these files."""
    for index in _pushed_commits(steps, pushes):
        repository = repository_of(steps[index].folder)
        if repository and (step := _step_reaching(steps[: index + 1], protected, repository)):
            return _push_alone(f"may change a protected file with `{_named(step)}`")
    return None


def _push_alone(deed: str) -> Vote:
    return Vote("block", str(ask_for_it_alone(deed, "push")), "push_alone")


def _pushed_commits(steps: Sequence[ShellStep], pushes: Sequence[Push]) -> list[int]:
    """The indexes of the commits that a later step may push."""
    last = max((index for index, step in enumerate(steps) if step.is_git("push")), default=0)
    sending = {_top(push.folder) for push in pushes if push.source}
    return [
        index
        for index, step in enumerate(steps[:last])
        if step.is_git("commit") and "--dry-run" not in step.words and _top(step.folder) in sending - {None}
    ]


def _unknown_outputs(steps: Sequence[ShellStep], facts: Facts, root: str) -> set[str]:
    """The files that these steps fill with what might be a secret. The steps end with a commit that is pushed."""
    reads = [path for path in facts.paths("read") if not os.path.isdir(path)]
    is_suspect = any(may_hold_secrets(path) or not is_within(path, root) for path in reads)
    is_teams = steps[-1].is_in_script and _has_only_committed_scripts(facts)
    outputs = set[str]()
    for step in steps:
        if step.program in ("rm", "mv"):
            outputs -= set(_named_paths(step))
        is_suspect = is_suspect or _may_make_a_secret(step)
        for write in step.changes.writes:
            is_own_edit = write.mode == "edit" and all(map(is_known, step.words))
            if is_suspect and write.path and not (write.has_known_text or is_own_edit or write.mode == "create"):
                if not (is_teams and step.is_in_script):  # The agent cannot split the team's own release script.
                    outputs.add(write.path)
    return outputs.intersection(facts.paths("write"))  # What a committed program writes is not among these.


def _unread_writer(steps: Sequence[ShellStep], facts: Facts, repository: Repository) -> ShellStep | None:
    """A step that may put a secret into files that it does not name, before git takes them."""
    shipping = (index for index, step in enumerate(steps[:-1]) if index + step.changes.inner_steps >= len(steps) - 1)
    first = next(shipping, len(steps)) if steps[-1].is_in_script else len(steps)
    scripts = [path for step in steps[first:] if _INTERPRETER(step.program) for path in _named_paths(step)[:1]]
    scripts = list(filter(os.path.isfile, scripts))
    is_teams = _has_only_committed_scripts(facts, scripts)
    for index, step, is_check, taken in _before_staging(steps, repository.top):
        if is_teams and index >= first:  # The agent cannot split the team's own release script.
            continue
        if is_check:
            if _runs_own_code(step) and leaves_files(step, repository):
                return step
        elif step.program not in _LEAVE_FILES | _MAKE_NO_SECRETS and _may_make_a_secret(step):
            if _runs_own_code(step) or _fills_a_folder(step, taken, repository):
                return step
    return None


def _fills_a_folder(step: ShellStep, taken: Sequence[_Staging], repository: Repository) -> bool:
    """As an archive that is unpacked does."""
    folders = [each.path for each in step.changes.writes if each.path and each.mode == "create"]
    return any(
        covers(pathspecs, folder) or any(is_within(each, folder) for each in pathspecs)
        for folder in folders
        if is_within(folder, repository.top) and not repository.ignored([f"{folder}/file"])
        for pathspecs, _ in taken
    )


def _step_reaching(steps: Sequence[ShellStep], protected: Sequence[str], repository: Repository) -> ShellStep | None:
    """A step that may change one of these files before git takes it."""
    for _, step, is_check, taken in _before_staging(steps, repository.top):
        files = {path for path in protected for named, left in taken if covers(named, path) and not covers(left, path)}
        if not files:
            continue
        if step.program == "uv" and step.subcommand == "run" and {"--frozen", "--locked"}.isdisjoint(step.words):
            if locks_anew(repository, files):
                return step
        if (_runs_own_code(step) and may_rewrite(step, repository, files)) if is_check else _may_change(step, files):
            return step
    return None


def _before_staging(steps: Sequence[ShellStep], top: str) -> Iterator[tuple[int, ShellStep, bool, list[_Staging]]]:
    """From the last: each step after which git takes files, its index, whether it is a check, and what git takes."""
    in_checks = {
        index + number
        for index, step in enumerate(steps)
        if _only_checks(step)
        for number in range(1, step.changes.inner_steps + 1)
    }
    taken: list[_Staging] = []
    for index, step in reversed(list(enumerate(steps))):
        if step.is_git("add", "stage", "commit") and step.folder:
            if (staging := taken_pathspecs(step, step.arguments(COMMIT_OPTIONS), top))[0]:
                taken.append(staging)
        elif taken and not step.is_remote:
            # What `make test` starts is taken for a test, unless it plainly rewrites files.
            is_inner = index in in_checks and not _mends(step) and step.program not in ("black", "isort")
            yield index, step, is_inner or (_runs_own_code(step) and _only_checks(step)), taken


def _named(step: ShellStep) -> str:
    return " ".join(map(shown, [step.program, *step.words[:2]])).partition("\n")[0][:60]


def _top(folder: str | None) -> str | None:
    repository = repository_of(folder)
    return repository.top if repository else None


def _has_only_committed_scripts(facts: Facts, also: Sequence[str] = ()) -> bool:
    scripts = {each.path for each in facts.effects if each.path and each.summary.startswith(FOLLOWS)}.union(also)
    return bool(scripts) and scripts.isdisjoint(facts.paths("write")) and all(map(LastCommit().holds, scripts))


def _operands(step: ShellStep) -> list[str]:
    return [word for word in step.words if not word.startswith("-") and "=" not in word and not word.isdecimal()]


def _named_paths(step: ShellStep) -> list[str]:
    return [os.path.normpath(os.path.join(step.cwd, word)) for word in _operands(step)]


def _tasks(step: ShellStep) -> list[str]:
    """Its subcommand, script or targets."""
    operands = [word for word in _operands(step) if word not in ("run", "manage.py")]
    if step.program in ("make", "just", "tox", "nox"):
        return operands
    return [] if step.program in _CHECKERS else operands[:1]


def _mends(step: ShellStep) -> bool:
    options = [word for word in step.words if word.startswith("-")]
    letters = _MENDING_LETTERS.get(step.program, "").split()
    return any(map(_MENDS, options + _tasks(step))) or any(option in letters for option in options)


def _only_checks(step: ShellStep) -> bool:
    if any(map(_ONLY_REPORTS, step.words)):
        return True
    tasks, runs_script = _tasks(step), step.program in ("sh", "bash") or _INTERPRETER(step.program)
    is_named_so = bool(tasks) and all(_CHECKS(task) or (runs_script and _CHECK_SCRIPT(task)) for task in tasks)
    return (is_named_so or step.program in _CHECKERS or bool(_CHECK_SCRIPT(step.program))) and not _mends(step)


def _manages_packages(step: ShellStep) -> bool:
    if step.program in ("npm", "pnpm", "yarn", "bun") and step.subcommand == "build":
        return False  # That is a script of the project's.
    return step.program in _PACKAGE_MANAGERS and not _ON_PACKAGES.isdisjoint(_operands(step)[:1])


def _runs_own_code(step: ShellStep) -> bool:
    """`make` and `sh` do only what their commands do. A Python program does more than start those that are seen."""
    changes = step.changes
    return changes.runs_program and (not changes.inner_steps or bool(_INTERPRETER(step.program)))


def _may_make_a_secret(step: ShellStep) -> bool:
    if any(_NAMES_A_SECRET(shown(word)) for word in (*step.words, step.stdin or "") if not is_known(word)):
        return True
    if step.is_git("config", "credential", "remote"):
        return True
    if step.changes.inner_steps and not _runs_own_code(step):
        return False
    return not (step.program in _MAKE_NO_SECRETS or _tidies(step) or _manages_packages(step) or _only_checks(step))


def _tidies(step: ShellStep) -> bool:
    """Whether it only rearranges what the files hold, or counts a version up."""
    return step.program in _TIDIERS or (bool(tasks := _tasks(step)) and all(map(_TIDIES, tasks)))


def _may_change(step: ShellStep, files: set[str]) -> bool:
    if step.program in _LEAVE_FILES:
        return False
    # A write that names a protected file is refused for that, so only those that name many are left.
    for write in step.changes.writes:
        if write.path is None:
            if write.mode == "edit":
                return True
        elif (is_glob(write.path) or os.path.isdir(write.path)) and step.program != "mkdir":
            if any(covers([write.path, write.path.replace("**/", "")], path) for path in files):
                return True
    if not _runs_own_code(step):
        return False
    if _manages_packages(step):
        return any(is_lock_file(path) or os.path.basename(path) in _MANIFESTS for path in files)
    if step.program in ("go", "cargo") and "fmt" not in step.words:
        return True
    if kind := _FORMATTED.get(step.program):
        places = [path for path in _named_paths(step) if is_glob(path) or os.path.exists(path)]
        is_narrow = bool(places) and all(map(is_known, step.words)) and step.program not in ("go", "cargo")
        return any(fnmatch.fnmatch(path, kind) and (not is_narrow or covers(places, path)) for path in files)
    return step.program != "prettier" or not step.changes.writes
