"""Features whose libraries are installed only on request."""

import contextlib
import shlex
import sys
from collections.abc import Iterator

from goppi.core.errors import UsageError


class MissingExtra(UsageError, ImportError):
    """A feature was used without its libraries. The message has the command that installs them."""


def install_command(extra: str) -> str:
    """With the Python that has goppi. Another one's pip would ask an index for whatever is called goppi there."""
    return f"{shlex.quote(sys.executable)} -m pip install 'goppi[{extra}]'"


@contextlib.contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wraps the imports of an extra's libraries."""
    try:
        yield
    except ImportError as error:
        missing = error if isinstance(error, ModuleNotFoundError) else error.__cause__  # A library may wrap it.
        if not isinstance(missing, ModuleNotFoundError):
            raise
        advice = f"Install it with: {install_command(extra)}"
        raise MissingExtra(f"{feature} needs '{missing.name}'. {advice}") from error
