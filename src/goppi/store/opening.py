"""Opens the store that harness.yaml names."""

import re
from collections.abc import Mapping

from goppi.core.policy import Policy
from goppi.core.storage import Store
from goppi.store.local import LocalStore

_VARIABLE = re.compile(r"\$\{(\w+)\}|^\$(\w+)$")


def open_store(policy: Policy, environ: Mapping[str, str]) -> Store:
    """Connects to nothing yet. An address that cannot work adds to the policy's problems, so that it fails closed.

    The address may name variables, as in `${GOPPI_STORE}`, which keeps a password out of the repository.
    """
    at = policy.settings.at.of("store")
    try:
        address = _VARIABLE.sub(lambda found: environ[found[1] or found[2]], policy.settings.store or "local")
    except KeyError as error:
        policy.problems.append(at.problem(f"'store' needs the environment variable {error}. Set it."))
        address = "local"
    if address.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        from goppi.store.postgres import PostgresStore

        return PostgresStore(address)
    if address != "local":
        policy.problems.append(at.problem("'store' must be 'local' or a postgresql:// address."))
    return LocalStore(policy.runs or policy.folder / "runs")
