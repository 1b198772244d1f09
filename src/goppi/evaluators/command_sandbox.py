"""The sandbox of a check. It runs the agent's code, so it has no more rights than the agent."""

import os
import re
import string
from collections.abc import Iterator, Mapping

from msgspec import structs

from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorSpec
from goppi.core.patterns import is_within
from goppi.core.policy import Policy
from goppi.system.sandbox import Sandbox, located, session_sandbox, trial_sandbox
from goppi.system.toolchains import home_of, of_program

DRAFT_PREFIX = "goppi-draft-"

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"';&|()<>=:])+""")


def sandbox_of(
    spec: EvaluatorSpec, policy: Policy, sample: Sample, path: str | None, staging: Mapping[str, str]
) -> Sandbox | None:
    """`path` is the file to check, which may be a draft. `staging` are git's variables for a commit in the making."""
    sandbox = _agents_sandbox(spec, policy, sample)
    if sandbox is None:
        return None
    drafts = (
        [os.path.dirname(path)] if path and os.path.basename(os.path.dirname(path)).startswith(DRAFT_PREFIX) else []
    )
    scratch = [os.path.dirname(value) for name, value in staging.items() if name == "GIT_INDEX_FILE"]
    return structs.replace(sandbox, write=(*sandbox.write, *drafts, *scratch))


def _agents_sandbox(spec: EvaluatorSpec, policy: Policy, sample: Sample) -> Sandbox | None:
    root = str(sample.root)
    if terms := sample.sandbox:
        if not terms.enabled:
            return None
        named = structs.replace(terms, env=[*terms.env, *(spec.fingerprint.variables if spec.fingerprint else ())])
        sandbox = trial_sandbox(named, policy, root, sample.environ)
        sandbox = structs.replace(sandbox, environ={**sandbox.environ, "GOPPI_WORKSPACE": str(policy.folder)})
        sandbox = structs.replace(sandbox, withheld=sandbox.withheld - {"GOPPI_WORKSPACE"})
        return sandbox.reading(_own_files(spec, policy, sandbox, home_of(sample.environ)))
    terms = sample.host_sandbox() if sample.host_sandbox else None
    terms = terms and terms.widened(policy.settings.sandbox)
    return session_sandbox(terms, root, sample.environ) if terms and terms.enabled else None


def _own_files(spec: EvaluatorSpec, policy: Policy, sandbox: Sandbox, home: str) -> Iterator[str]:
    """What the check names by an absolute path, such as its script. A file's folder may hold what it imports."""
    words = [re.sub("[\"']", "", word) for word in _WORD.findall(spec.run or "")]
    project = os.path.realpath(policy.root)
    too_wide = (project, home, *sandbox.closed)
    for word in (spec.cwd or "", *words):
        word = string.Template(word).safe_substitute(sandbox.environ)
        word = os.path.dirname(word.partition("*")[0]) if "*" in word else word
        if not word.startswith(("/", "~/")) or not os.path.exists(path := located(word, project, home)):
            continue
        if os.path.isdir(path):
            # A folder is also named to work in it, or to import from it.
            yield from [path] * (path == project or not any(is_within(each, path) for each in too_wide))
        else:
            yield from of_program(word, home) if os.path.isabs(word) else [path]
            if not any(is_within(each, os.path.dirname(path)) for each in too_wide):
                yield os.path.dirname(path)
