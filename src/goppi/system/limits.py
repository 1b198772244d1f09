"""The operating system's limits on this process."""

import contextlib
import resource

_FOR_EVERYTHING_ELSE = 128


def allow_open_files(count: int) -> None:
    """Raises the soft limit as far as need be and the hard one allows. It is 256 on macOS, and often 1024 on Linux."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + _FOR_EVERYTHING_ELSE
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):  # macOS has a cap below its hard limit.
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
            )
