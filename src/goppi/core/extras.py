"""Features whose libraries are installed only on request."""

import contextlib
from collections.abc import Iterator

from goppi.core.errors import UsageError


class MissingExtra(UsageError, ImportError):
    """A feature was used without its libraries. The message has the command that installs them."""


@contextlib.contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wraps the imports of an extra's libraries."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(f"{feature} needs '{error.name}'. Install it with: pip install 'goppi[{extra}]'") from error
